#pragma once

#include "cachewright/cdc/binlog/checkpoint.hpp"
#include "cachewright/cdc/binlog/reader.hpp"
#include "cachewright/cdc/server_state.hpp"
#include "cachewright/mysql/client.hpp"

namespace cachewright {

/// The binlog of MySQL 8 or MariaDB, read as a replica reads it. It reconnects by itself, and
/// follows its URL to a new primary.
class BinlogSource final : public detail::cdc::ChangeSource {
 public:
  /// Resumes from the file `checkpoint`. Without one, or if the server no longer has the position,
  /// it starts at the present and the caches are cleared.
  ///
  /// Throws `InvalidArgument`, saying what to change, for a wrong setting or a missing privilege.
  explicit BinlogSource(MySql database, std::filesystem::path checkpoint = {})
      : handle_{std::move(database)}, checkpoint_{std::move(checkpoint)} {
    connect();
    database_.primary().start_polling();
  }

  Flow poll(detail::cdc::ChangeSink& sink, Duration wait) override {
    if (takeovers_ != database_.primary().takeovers()) reader_.reset();
    if (!reader_) connect();
    if (!gap_.empty()) sink.on_doubt(nullptr, std::exchange(gap_, {}));
    try {
      reader_->take(events_, wait);
    } catch (const detail::cdc::PositionLost& error) {
      lose_position(error.what());
    } catch (const Error&) {
      reader_.reset();
      throw;
    }
    if (events_.empty() && wait > Duration{0}) leave_if_demoted();
    if (events_.empty()) return Flow::idle;
    decoder_->decode(events_, sink);
    return Flow::delivered;
  }

  void acknowledge(bool is_last) override {
    if (gap_.empty()) checkpoint_.save(is_last);
  }

 private:
  using Position = detail::cdc::Position;
  using Settings = std::map<std::string, std::string>;

  /// A demoted server goes on sending heartbeats, while the changes go to its successor.
  void leave_if_demoted() {
    if (!reader_ || !database_.primary().is_demoted(reader_->role())) return;
    reader_.reset();
    throw Unavailable{database_.address().name() +
                      ": it has become read-only, so its binlog may lack the latest changes"};
  }

  void connect() {
    takeovers_ = database_.primary().takeovers();
    Settings settings = detail::cdc::show(
        database_,
        "VARIABLES WHERE variable_name IN ('log_bin', 'binlog_format', 'gtid_mode', 'server_id',"
        " 'read_only', 'log_slave_updates')");
    const detail::cdc::BinlogEnd end = check(settings);
    std::optional<Position>& position = checkpoint_.position;
    if (position && !fits(*position, settings)) lose_position("the checkpoint is another server's");
    try {
      if (position) reader_.emplace(database_.address(), database_.timeout(), *position);
    } catch (const detail::cdc::PositionLost& error) {
      lose_position(error.what());
    }
    if (!position) {
      if (gap_.empty()) gap_ = "there is no checkpoint, so earlier changes are unknown";
      position = present(settings, end);
      reader_.emplace(database_.address(), database_.timeout(), *position);
    }
    const std::string& server = reader_->role().name;
    const std::string before = std::exchange(checkpoint_.server, server);
    if (gap_.empty() && !before.empty() && before != server)
      gap_ = "another server has taken over, and may lack the last changes";
    decoder_.emplace(*position, reader_->has_checksums());
  }

  void lose_position(const std::string& cause) {
    gap_ = "the binlog position is lost: " + cause;
    reader_.reset();
    checkpoint_.position.reset();
  }

  detail::cdc::BinlogEnd check(Settings& settings) {
    const auto demand = [&](bool holds, const std::string& change) {
      if (!holds) throw InvalidArgument{database_.address().name() + ": " + change};
    };
    demand(settings["log_bin"] == "ON", "the binlog is off; start the server with --log-bin");
    demand(settings["binlog_format"] == "ROW",
           "binlog_format is " + settings["binlog_format"] + "; set it to ROW");
    demand(settings["read_only"] == "OFF" || settings["log_slave_updates"] != "OFF",
           "a replica logs nothing without log_slave_updates; set it, or use the primary");
    const detail::cdc::BinlogEnd end =
        detail::cdc::binlog_end(database_).value_or(detail::cdc::BinlogEnd{});
    const auto lists_ours = [&](const std::string& list) {
      return (',' + list + ',').contains(',' + database_.address().database + ',');
    };
    demand(
        end.binlog_do_db.empty() ? !lists_ours(end.binlog_ignore_db) : lists_ours(end.binlog_do_db),
        "binlog_do_db or binlog_ignore_db keeps the database out of the binlog");
    return end;
  }

  [[nodiscard]] bool fits(const Position& position, Settings& settings) const {
    if (position.kind == Position::Kind::mariadb_gtid) return database_.is_mariadb();
    if (position.kind == Position::Kind::mysql_gtid) return settings["gtid_mode"] == "ON";
    return std::to_string(position.server) == settings["server_id"];
  }

  Position present(Settings& settings, const detail::cdc::BinlogEnd& end) {
    const auto variable = [&](const std::string& name) {
      return detail::mysql::ask<std::string>(database_, "SELECT @@global." + name).at(0);
    };
    if (database_.is_mariadb()) return Position{"mariadb-gtid " + variable("gtid_binlog_pos")};
    if (settings["gtid_mode"] == "ON") return Position{"mysql-gtid " + variable("gtid_executed")};
    return Position{"file " + settings["server_id"] + ' ' + std::to_string(end.position) + ' ' +
                    end.file};
  }

  const MySql handle_;
  detail::mysql::Database& database_ = detail::mysql::database_of(handle_);
  detail::cdc::Checkpoint checkpoint_;
  std::string gap_;  // Why changes were skipped, until that has been reported.
  std::optional<detail::cdc::BinlogReader> reader_;
  std::optional<detail::cdc::BinlogDecoder> decoder_;
  std::string events_;
  std::uint64_t takeovers_ = 0;  // As of the last connection.
};

}  // namespace cachewright
