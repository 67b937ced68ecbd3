#pragma once

#include <CLI/CLI.hpp>

namespace tool {

void add_journal_command(CLI::App& app);

}  // namespace tool
