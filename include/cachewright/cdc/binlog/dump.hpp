#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cachewright/cdc/binlog/decoder.hpp"
#include "cachewright/mysql/connection.hpp"
#include "cachewright/runtime/random.hpp"

namespace cachewright::detail::cdc {

/// The server cannot send the binlog from the position: it was purged, reset, damaged, or lost
/// in a failover.
struct PositionLost : Unavailable {
  using Unavailable::Unavailable;
};

/// A replica's connection, through either client library to either server. Neither library's own
/// decoding is used: libmysqlclient has none, and MariaDB's misreads rows.
class BinlogDump {
 public:
  BinlogDump(const mysql::Address& address, Duration timeout, const Position& from) try
      : name_{address.name()}, connection_{address, timeout, longest_search_seconds} {
    if (!has_all_before(from)) throw PositionLost{name_ + ": it lacks transactions that were read"};
    std::string setup =
        "SET @master_binlog_checksum = @@global.binlog_checksum,"
        " @source_binlog_checksum = @@global.binlog_checksum, @mariadb_slave_capability = 4,"
        " @master_heartbeat_period = 400000000, @source_heartbeat_period = 400000000";
    if (from.kind == Position::Kind::mariadb_gtid) {
      setup += ", @slave_connect_state = '" + from.domains_text() + '\'';
    }
    connection_.command(setup);
    const auto checksum =
        connection_.run(connection_.prepare("SELECT @@global.binlog_checksum"), {});
    has_checksums_ = checksum.rows.at(0).at(0) != mysql::Cell{"NONE"};
    request(from);
    socket_ = fcntl(connection_.socket(), F_DUPFD_CLOEXEC, 0);
  } catch (const mysql::Failure& failure) {
    failure.throw_for_read();
  }

  BinlogDump(const BinlogDump&) = delete;
  BinlogDump& operator=(const BinlogDump&) = delete;
  ~BinlogDump() { close(socket_); }

  [[nodiscard]] const mysql::ServerRole& role() const noexcept { return connection_.info().role; }
  [[nodiscard]] bool has_checksums() const noexcept { return has_checksums_; }

  /// Waits for the next event, which is valid until the next call.
  [[nodiscard]] std::string_view next() {
    const std::string_view packet = read_packet();
    if (packet.size() <= event_header_size || packet[0] != 0) fail();
    if (from_little_endian(packet.substr(10, 4)) != packet.size() - 1) {
      throw PositionLost{name_ + ": an event has a wrong size"};
    }
    return packet.substr(1);
  }

  /// Makes a `next` on another thread throw.
  void interrupt() const noexcept { shutdown(socket_, SHUT_RDWR); }

 private:
  /// MariaDB is silent while it searches a file for a GTID.
  static constexpr unsigned longest_search_seconds = 120;

  /// Two replicas with one id would evict each other.
  static unsigned any_server_id() { return static_cast<unsigned>(random_word() >> 34 | 1U << 30); }

  /// Whether the server has every transaction before `from`, which it may not after a failover. The
  /// server itself refuses such a position only if the missing transactions are its own (MySQL), or
  /// are in a domain that it knows (MariaDB).
  bool has_all_before(const Position& from) {
    const auto ask = [&](const std::string& sql, const mysql::Cells& parameters) {
      return mysql::exact_text(
          connection_.run(connection_.prepare(sql), parameters).rows.at(0).at(0));
    };
    if (from.kind == Position::Kind::mysql_gtid)
      return ask("SELECT GTID_SUBSET(?, @@global.gtid_executed)", {from.gtids.text()}) == "1";
    if (from.kind == Position::Kind::file) return true;
    const Position own{"mariadb-gtid " + ask("SELECT @@global.gtid_binlog_pos", {})};
    return std::ranges::all_of(from.domains,
                               [&](const auto& each) { return own.domains.contains(each.first); });
  }

#ifdef MARIADB_PACKAGE_VERSION
  void request(const Position& from) {
    constexpr int dump_by_gtid = 30;
    const bool is_by_set = from.kind == Position::Kind::mysql_gtid;
    const bool is_by_file = from.kind == Position::Kind::file;
    std::string packet;
    if (!is_by_set) append_little_endian(packet, is_by_file ? from.offset : 4, 4);
    append_little_endian(packet, 0, 2);
    append_little_endian(packet, any_server_id(), 4);
    if (is_by_file) packet += from.file;
    if (is_by_set) {
      const std::string set = from.gtids.bytes();
      append_little_endian(packet, 0, 4);  // No file name.
      append_little_endian(packet, 4, 8);
      append_little_endian(packet, set.size(), 4);
      packet += set;
    }
    MYSQL* handle = connection_.handle();
    const auto command =
        static_cast<enum_server_command>(is_by_set ? dump_by_gtid : COM_BINLOG_DUMP);
    if (handle->methods->db_command(handle, command, packet.data(), packet.size(), 1, nullptr) !=
        0) {
      fail();
    }
  }

  std::string_view read_packet() {
    const unsigned long size = mysql_net_read_packet(connection_.handle());
    if (size == packet_error) fail();
    return {reinterpret_cast<const char*>(connection_.handle()->net.read_pos), size};
  }
#else
  void request(const Position& from) {
    const bool is_by_file = from.kind == Position::Kind::file;
    std::string set = from.gtids.bytes();
    stream_.file_name = is_by_file ? from.file.c_str() : "";
    stream_.start_position = is_by_file ? from.offset : 4;
    stream_.server_id = any_server_id();
    if (from.kind == Position::Kind::mysql_gtid) {
      stream_.flags = MYSQL_RPL_GTID;
      stream_.gtid_set_encoded_size = set.size();
      stream_.gtid_set_arg = set.data();
    }
    if (mysql_binlog_open(connection_.handle(), &stream_) != 0) fail();
  }

  std::string_view read_packet() {
    if (mysql_binlog_fetch(connection_.handle(), &stream_) != 0) fail();
    return {reinterpret_cast<const char*>(stream_.buffer), stream_.size};
  }

  MYSQL_RPL stream_{};
#endif

  [[noreturn]] void fail() {
    const unsigned code = mysql_errno(connection_.handle());
    const std::string cause =
        name_ + ": " + (code != 0 ? mysql_error(connection_.handle()) : "the binlog stream ended");
    if (code == 1236) throw PositionLost{cause};
    if (code == 1227 || code == 1045) {
      throw InvalidArgument{cause + ". GRANT REPLICATION SLAVE ON *.* to the user"};
    }
    throw Unavailable{cause};
  }

  std::string name_;
  mysql::Connection connection_;
  int socket_ = -1;  // A copy, since the library closes its own when a read fails.
  bool has_checksums_ = true;
};

}  // namespace cachewright::detail::cdc
