#pragma once

#include "cdc/recorder.hpp"

namespace support {

/// Runs a consumer on a thread until it is destroyed.
[[nodiscard]] inline std::jthread running(cw::Cdc& consumer,
                                          cw::detail::cdc::ChangeSource& source) {
  return std::jthread{[&](const std::stop_token& stop) { consumer.run(source, stop); }};
}

/// What Maxwell says when a row of `users` is deleted.
[[nodiscard]] inline std::string change_of_user(int id) {
  return R"({"database":"shop","table":"users","type":"delete","data":{"id":)" +
         std::to_string(id) + "}}";
}

/// The URL of a user with only the grants that the manual asks for.
[[nodiscard]] inline std::string url_with_least_grants(const MySqlServer& server) {
  const std::string user = "least@'127.0.0.1'";
  server.execute("CREATE USER IF NOT EXISTS " + user + " IDENTIFIED BY 'x'");
  server.execute("GRANT SELECT, REFERENCES ON shop.* TO " + user);
  server.execute("GRANT REPLICATION CLIENT ON *.* TO " + user);
  return "mysql://least:x@127.0.0.1:" + std::to_string(server.port()) + "/shop";
}

/// A process whose cache has no shared tier.
struct LoneProcess {
  explicit LoneProcess(const cw::MySql& database) : consumer{database, log.hook()} {
    consumer.follow(cache, {"users", {"id"}});
  }

  std::atomic<int> version{0};
  cw::ReadThrough<int, int> cache{[this](int) { return std::optional{version.load()}; },
                                  {.ttl = 1h}};
  Log log;
  cw::Cdc consumer;
};

/// A consumer of the binlog on a thread, with a table `marks` to tell when it has caught up.
class Follower {
 public:
  explicit Follower(const cw::MySql& database)
      : database_{database}, consumer{database, log.hook()} {
    database.execute("CREATE TABLE IF NOT EXISTS marks (id INT PRIMARY KEY AUTO_INCREMENT)");
    consumer.follow(marks_, {"marks", {"id"}});
  }

  /// Returns what the start itself invalidated.
  Seen start(const std::filesystem::path& checkpoint = {}, const std::string& url = "") {
    source_.emplace(url.empty() ? database_ : cw::MySql{url}, checkpoint);
    thread_ = std::jthread{[this](const std::stop_token& stop) { consumer.run(*source_, stop); }};
    return after({});
  }

  void stop() {
    thread_ = {};
    source_.reset();
  }

  /// Runs the statements in one session, and returns what they invalidated.
  Seen after(const std::vector<std::string>& statements) {
    const auto& address = cw::detail::mysql::database_of(database_).address();
    cw::detail::mysql::Connection session{address, 20s};
    for (const std::string& sql : statements) session.command(sql);
    // Twice, since a clearing in the same batch takes the mark's place.
    for (int round = 0; round < 2; ++round) {
      marks_->take();
      const auto mark =
          std::to_string(database_.execute("INSERT INTO marks VALUES ()").last_insert_id);
      EXPECT_TRUE(eventually([&] { return marks_->has(mark) || marks_->has("*"); })) << log.text();
    }
    return tier->take();
  }

 private:
  cw::MySql database_;
  std::shared_ptr<Recorder> marks_ = std::make_shared<Recorder>();

 public:
  const std::shared_ptr<Recorder> tier = std::make_shared<Recorder>();
  Log log;
  cw::Cdc consumer;

 private:
  std::optional<cw::BinlogSource> source_;
  std::jthread thread_;
};

}  // namespace support
