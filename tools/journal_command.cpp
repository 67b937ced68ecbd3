#include <iostream>
#include <memory>
#include <optional>
#include <string>

#include "cachewright/journal.hpp"
#include "commands.hpp"
#include "printable.hpp"

namespace tool {
namespace {

namespace cw = cachewright;

struct Arguments {
  std::string path;
  std::optional<std::string> key;
};

void list(const Arguments& arguments) {
  cw::Journal journal{arguments.path};
  journal.list([&](const cw::JournalRow& row) {
    if (arguments.key && row.key != *arguments.key) return;
    const char* dead = row.is_superseded ? "superseded" : "dead";
    std::cout << (row.rejection ? dead : "pending") << '\t' << (row.value ? "put" : "erase") << '\t'
              << row.key << '\t' << (row.value ? row.value->size() : 0);
    if (row.rejection) std::cout << '\t' << printable(*row.rejection);
    std::cout << '\n';
  });
  std::cerr << journal.pending() << " pending, " << journal.dead() << " dead\n";
}

void retry(const Arguments& arguments) {
  cw::Journal journal{arguments.path};
  const auto count = journal.retry_dead(arguments.key);
  std::cout << count << " made pending, " << journal.dead() << " still dead\n";
}

void drop(const Arguments& arguments) {
  cw::Journal journal{arguments.path};
  const auto count = journal.drop_dead(arguments.key);
  std::cout << count << " dropped, " << journal.dead() << " still dead\n";
}

}  // namespace

void add_journal_command(CLI::App& app) {
  CLI::App* journal =
      app.add_subcommand("journal", "Works on a write-behind journal that is not in use");
  journal->require_subcommand(1);
  const auto add = [&](const char* name, const char* help, void (*action)(const Arguments&)) {
    auto arguments = std::make_shared<Arguments>();
    CLI::App* command = journal->add_subcommand(name, help);
    command->add_option("file", arguments->path, "The journal")
        ->required()
        ->check(CLI::ExistingFile);
    command->add_option_function<std::string>(
        "--key", [arguments](const std::string& key) { arguments->key = key; },
        "Only this key, as list prints it");
    command->callback([arguments, action] { action(*arguments); });
  };
  add("list", "Prints each row's state, action, key, bytes and reason", list);
  add("retry", "Makes dead letters pending again, unless their key was written since", retry);
  add("drop", "Deletes dead letters", drop);
}

}  // namespace tool
