#pragma once

#include <CLI/CLI.hpp>

namespace tool {

void add_advise_command(CLI::App& app);
void add_cdc_command(CLI::App& app);
void add_decode_command(CLI::App& app);
void add_inspect_command(CLI::App& app);
void add_journal_command(CLI::App& app);

}  // namespace tool
