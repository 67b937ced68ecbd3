#include <iostream>

#include "cachewright/redis.hpp"
#include "cachewright/tls.hpp"
#include "commands.hpp"
#include "printable.hpp"

namespace tool {
namespace {

struct InspectArguments {
  std::string url;
  std::string tier;
  std::vector<std::string> key;
};

void inspect(const InspectArguments& arguments) {
  std::string key;
  for (const std::string& part : arguments.key) cachewright::detail::append_key_parts(key, part);
  key.pop_back();
  const auto tier = cachewright::Redis{arguments.url}.tier(arguments.tier);
  std::cout << printable(key + ": " + cachewright::inspect(*tier, key).text()) << '\n';
}

}  // namespace

void add_inspect_command(CLI::App& app) {
  const auto arguments = std::make_shared<InspectArguments>();
  CLI::App* command =
      app.add_subcommand("inspect", "Says what Redis has for a key, and changes nothing");
  command
      ->add_option("--redis", arguments->url,
                   "The URL; one with a password belongs in the environment")
      ->envname("CACHEWRIGHT_REDIS_URL")
      ->required();
  command->add_option("tier", arguments->tier, "The tier's name")->required();
  command->add_option("key", arguments->key, "The key, or each of its parts")->required();
  command->callback([arguments] { inspect(*arguments); });
}

}  // namespace tool
