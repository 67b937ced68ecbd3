#include <csignal>
#include <future>
#include <iostream>

#include "cachewright/cdc.hpp"
#include "cachewright/redis.hpp"
#include "cachewright/tls.hpp"
#include "commands.hpp"
#include "message_formats.hpp"
#include "printable.hpp"
#include "settings.hpp"
#ifdef WITH_KAFKA
#include "cachewright/cdc/kafka.hpp"
#endif
#ifdef WITH_RABBITMQ
#include "cachewright/cdc/rabbitmq.hpp"
#endif

namespace tool {
namespace {

namespace cw = cachewright;
using Source = cw::detail::cdc::ChangeSource;
using OpenSource = std::function<std::unique_ptr<Source>(const cw::MySql&)>;

cw::MessageFormat format_of(const Settings& source) {
  const auto found = message_formats.find(cw::detail::lowercase(source.text("format")));
  if (found == message_formats.end())
    source.refuse("format", "format must be canal, debezium or maxwell");
  return found->second;
}

OpenSource read_source(const Settings& source) {
  const std::string type = cw::detail::lowercase(source.text("type"));
  if (type == "binlog") {
    source.allow({"type", "checkpoint"});
    return [path = source.path("checkpoint")](const cw::MySql& database) {
      return std::make_unique<cw::BinlogSource>(database, path);
    };
  }
  if (type == "file") {
    source.allow({"type", "format", "path"});
    return [path = source.path("path"), format = format_of(source)](const cw::MySql&) {
      return std::make_unique<cw::FileSource>(path, format);
    };
  }
#ifdef WITH_KAFKA
  if (type == "kafka") {
    source.allow({"type", "format", "brokers", "topics", "group", "properties"});
    const cw::KafkaOptions options{source.text("brokers"), source.texts("topics"),
                                   source.text("group", ""), source.dictionary("properties")};
    return [options, format = format_of(source)](const cw::MySql&) {
      return std::make_unique<cw::KafkaSource>(options, format);
    };
  }
#endif
#ifdef WITH_RABBITMQ
  if (type == "rabbitmq") {
    source.allow({"type", "format", "url", "queue"});
    return [url = source.text("url"), queue = source.text("queue"),
            format = format_of(source)](const cw::MySql&) {
      return std::make_unique<cw::RabbitMqSource>(url, queue, format);
    };
  }
#endif
  source.refuse("type", type == "kafka" || type == "rabbitmq"
                            ? "this tool was built without the library for " + type
                            : "type must be binlog, kafka, rabbitmq or file");
}

struct TierRule {
  Settings settings;
  std::string tier;
  cw::CdcRule rule;
};

/// All that can be checked without a server.
struct Configuration {
  explicit Configuration(const std::string& path) : file{Settings::read(path)}, top{file, path} {
    top.allow({"mysql", "redis", "metrics_file", "source", "rule"});
    mysql_url = top.text("mysql");
    redis_url = top.text("redis");
    top.blaming("mysql", [&] { return cw::detail::mysql::Address{mysql_url}; });
    top.blaming("redis", [&] { return cw::detail::redis::Address{redis_url}; });
    metrics_file = top.path("metrics_file", true);
    open_source = read_source(top.section("source"));
    for (const Settings& rule : top.sections("rule")) {
      rule.allow({"table", "tier", "key", "tags", "double_delete_delay_ms"});
      rules.push_back({rule,
                       rule.text("tier"),
                       {rule.text("table"), rule.texts("key"), rule.texts("tags"), false,
                        cw::Duration{rule.number("double_delete_delay_ms")}}});
    }
  }

  toml::table file;
  Settings top;
  std::string mysql_url;
  std::string redis_url;
  std::filesystem::path metrics_file;
  OpenSource open_source;
  std::vector<TierRule> rules;
};

void log(const cw::Event& event) {
  std::cerr << (event.kind == cw::Event::Kind::error ? "error: " : "warning: ") +
                   printable(event.message) + '\n';
}

volatile std::sig_atomic_t is_told_to_stop = 0;

void write_metrics(const Configuration& configuration, const cw::Cdc& consumer) {
  if (configuration.metrics_file.empty()) return;
  const std::string name = configuration.metrics_file.stem();
  cw::detail::cdc::replace_file(configuration.metrics_file,
                                cw::PrometheusText{}.add(name, consumer.stats()).text());
}

void serve(const Configuration& configuration, cw::Cdc& consumer, Source& source) {
  for (const int signal : {SIGTERM, SIGINT}) std::signal(signal, [](int) { is_told_to_stop = 1; });
  std::stop_source stop;
  auto ended =
      std::async(std::launch::async, [&] { return consumer.run(source, stop.get_token()); });
  for (unsigned tick = 0, is_over = 0; is_over == 0; ++tick) {
    is_over = ended.wait_for(cw::Duration{100}) == std::future_status::ready ? 1 : 0;
    if (is_told_to_stop != 0) stop.request_stop();
    try {
      if (is_over != 0 || tick % 10 == 0) write_metrics(configuration, consumer);
    } catch (const cw::Error&) {
      cw::detail::report_current_error(log);
    }
  }
  const bool is_complete = ended.get();
  const cw::CdcStats stats = consumer.stats();
  std::cerr << "stopped after " << stats.rows << " rows, " << stats.keys << " keys, " << stats.tags
            << " tags, " << stats.clears << " clearings and " << stats.errors << " errors\n";
  if (!is_complete)
    throw std::runtime_error{
        "the last changes were not applied or acknowledged; all but a pipe deliver them again"};
}

void consume(const std::string& path, bool only_checks) {
  std::signal(SIGPIPE, SIG_IGN);
  const Configuration configuration{path};
  const Settings& top = configuration.top;
  const auto database = top.blaming("mysql", [&] { return cw::MySql{configuration.mysql_url}; });
  const auto redis = top.blaming("redis", [&] { return cw::Redis{configuration.redis_url}; });
  cw::Cdc consumer = top.blaming("mysql", [&] { return cw::Cdc{database, log}; });
  for (const TierRule& each : configuration.rules) {
    each.settings.blaming("", [&] { consumer.follow(redis.tier(each.tier), each.rule); });
  }
  const auto source = top.blaming("source", [&] { return configuration.open_source(database); });
  if (only_checks) {
    std::cout << path << ": the servers answer, and every rule fits its table\n";
    return;
  }
  top.blaming("metrics_file", [&] { write_metrics(configuration, consumer); });
  serve(configuration, consumer, *source);
}

}  // namespace

void add_cdc_command(CLI::App& app) {
  const auto path = std::make_shared<std::string>();
  CLI::App* command = app.add_subcommand("cdc", "Invalidates Redis tiers as MySQL's rows change");
  command->add_option("--config", *path, "A TOML file")->required()->check(CLI::ExistingFile);
  const CLI::Option* check = command->add_flag("--check")->description(
      "Checks the file, the servers and the rules, and stops");
  command->callback([path, check] { consume(*path, check->count() > 0); });
}

}  // namespace tool
