#include <exception>
#include <iostream>
#include <string>

#include "cachewright/core/version.hpp"
#include "commands.hpp"

int main(int argc, char** argv) try {
  CLI::App app{"Runs and inspects what surrounds a cache", "cachewright"};
  app.set_version_flag("--version", std::string{cachewright::version});
  app.require_subcommand(1);
  tool::add_advise_command(app);
  tool::add_cdc_command(app);
  tool::add_decode_command(app);
  tool::add_inspect_command(app);
  tool::add_journal_command(app);
  CLI11_PARSE(app, argc, argv);
} catch (const std::exception& error) {
  std::cerr << "cachewright: " << error.what() << '\n';
  return 1;
}
