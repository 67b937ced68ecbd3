#include <iostream>
#include <memory>
#include <optional>
#include <string>

#include "cachewright/journal.hpp"
#include "commands.hpp"
#include "printable.hpp"
#include "value_json.hpp"

namespace tool {
namespace {

namespace cw = cachewright;

struct Arguments {
  std::string path;
  std::optional<std::string> key;
  std::string new_path;
};

cw::Journal open(const Arguments& arguments) {
  cw::Journal journal{arguments.path};
  for (const std::string& warning : journal.take_warnings())
    std::cerr << "cachewright: " << printable(warning) << '\n';
  return journal;
}

void print(const Arguments& arguments, std::string (*describe)(const std::optional<std::string>&)) {
  cw::Journal journal = open(arguments);
  journal.list([&](const cw::JournalRow& row) {
    if (arguments.key && row.key != *arguments.key) return;
    const char* dead = row.is_superseded ? "superseded" : "dead";
    std::cout << (row.rejection ? dead : "pending") << '\t' << (row.value ? "put" : "erase") << '\t'
              << row.key << '\t' << describe(row.value);
    if (const auto& reason = row.rejection ? row.rejection : row.failure)
      std::cout << '\t' << printable(*reason);
    std::cout << '\n';
  });
  std::cerr << journal.pending() << " pending, " << journal.dead() << " dead\n";
}

void list(const Arguments& arguments) {
  print(arguments, [](const std::optional<std::string>& value) {
    return std::to_string(value ? value->size() : 0);
  });
}

void show(const Arguments& arguments) {
  print(arguments, [](const std::optional<std::string>& value) -> std::string {
    return value ? ValueJson::of(*value).value_or("(not a value)") : "";
  });
}

void retry(const Arguments& arguments) {
  cw::Journal journal = open(arguments);
  const auto count = journal.retry_dead(arguments.key);
  std::cout << count << " made pending, " << journal.dead() << " still dead\n";
}

void drop(const Arguments& arguments) {
  cw::Journal journal = open(arguments);
  const auto dead = journal.drop_dead(arguments.key);
  const auto pending = dead == 0 && arguments.key ? journal.drop_pending(*arguments.key) : 0;
  if (pending > 0) {
    std::cout << pending << " pending dropped, " << journal.pending() << " still pending\n";
  } else {
    std::cout << dead << " dropped, " << journal.dead() << " still dead\n";
  }
}

void salvage(const Arguments& arguments) {
  const auto losses = cw::Journal::salvage(arguments.path, arguments.new_path);
  for (const std::string& loss : losses) std::cout << printable(loss) << '\n';
  const cw::Journal salvaged{arguments.new_path};
  std::cerr << salvaged.pending() << " pending and " << salvaged.dead() << " dead were saved, and "
            << losses.size() << " parts could not be read\n";
}

}  // namespace

void add_journal_command(CLI::App& app) {
  CLI::App* journal =
      app.add_subcommand("journal", "Works on a write-behind journal that is not in use");
  journal->require_subcommand(1);
  const auto arguments = std::make_shared<Arguments>();
  const auto add = [&](const char* name, const char* help, void (*action)(const Arguments&)) {
    CLI::App* command = journal->add_subcommand(name, help);
    command->add_option("file", arguments->path, "The journal")
        ->required()
        ->check(CLI::ExistingFile);
    command->callback([arguments, action] { action(*arguments); });
    return command;
  };
  for (CLI::App* command :
       {add("list", "Prints each change's state, action, key, bytes and reason", list),
        add("show", "The same, with each value's fields as JSON in place of its bytes", show),
        add("retry", "Makes dead letters pending again, unless their key was written since", retry),
        add("drop", "Deletes dead letters, or the pending changes of a key that has none", drop)}) {
    command->add_option_function<std::string>(
        "--key", [arguments](const std::string& key) { arguments->key = key; },
        "Only this key, as list prints it");
  }
  add("salvage", "Writes what is readable to a new journal, and prints what is not", salvage)
      ->add_option("new", arguments->new_path, "The new journal")
      ->required();
}

}  // namespace tool
