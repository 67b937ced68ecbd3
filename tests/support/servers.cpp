#include "support/servers.hpp"

#include <unistd.h>

#include <fstream>
#include <stdexcept>

#include "cachewright/mysql/client.hpp"
#include "cachewright/redis/connection.hpp"
#include "cachewright/runtime/random.hpp"
#include "cachewright/tls.hpp"

namespace support {

namespace cw = cachewright;

namespace {

std::string mysql_program() {
  return find_program({"mariadbd", "mysqld"});
}

std::string mysql_password() {
  static const std::string password = cw::detail::random_token();
  return password;
}

}  // namespace

void Server::start() {
  Process& process = process_.emplace(command_, directory_ / "log");
  const auto answers = [&] {
    try {
      if (!process.has_ended()) probe();
      return true;
    } catch (const cw::Error&) {
      return false;
    }
  };
  if (!eventually(answers, std::chrono::seconds{90}) || process.has_ended()) {
    throw std::runtime_error{command_.front() + " did not start:\n" +
                             read_file(directory_ / "log")};
  }
}

Certificates::Certificates() {
  const auto make = [](std::vector<std::string> words) {
    words.insert(words.begin(), {"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                                 "ec_paramgen_curve:P-256", "-nodes"});
    if (const Ran ran = run(words); ran.status != 0) throw std::runtime_error{ran.output};
  };
  make({"-subj", "/CN=Test authority", "-keyout", directory_ / "ca.key", "-out", authority});
  make({"-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost", "-addext",
        "basicConstraints=CA:FALSE", "-CA", authority, "-CAkey", directory_ / "ca.key", "-keyout",
        key, "-out", certificate});
}

RedisServer::RedisServer(const RedisSetup& setup)
    : password{setup.password.empty() ? cw::detail::random_token() : setup.password},
      tls_{setup.tls} {
  std::ofstream config{directory_ / "config"};
  config << "bind 127.0.0.1\nport " << (tls_ != nullptr ? 0 : port_) << "\ndir " << directory_ / ""
         << "\nrequirepass " << password << '\n';
  if (!setup.is_sentinel) config << "save \"\"\nunixsocket " << directory_ / "socket" << '\n';
  if (tls_ != nullptr) {
    config << "tls-port " << port_ << "\ntls-cert-file " << tls_->certificate << "\ntls-key-file "
           << tls_->key << "\ntls-ca-cert-file " << tls_->authority
           << "\ntls-auth-clients no\ntls-cluster yes\ntls-replication yes\n";
  }
  config << setup.config << '\n';
  config.close();
  command_ = {find_program({"redis-server", "valkey-server"}), directory_ / "config"};
  if (setup.is_sentinel) command_.emplace_back("--sentinel");
  start();
}

std::string RedisServer::url_at(std::uint16_t port) const {
  if (tls_ == nullptr) return "redis://:" + password + "@127.0.0.1:" + std::to_string(port);
  return "rediss://:" + password + "@localhost:" + std::to_string(port) + "?ca=" + tls_->authority;
}

std::string RedisServer::command(std::initializer_list<std::string_view> words) const {
  namespace redis = cw::detail::redis;
  const std::function<std::string(const redisReply&)> as_text = [&](const redisReply& reply) {
    if (reply.type == REDIS_REPLY_INTEGER) return std::to_string(reply.integer);
    std::string text{redis::text_of(reply)};
    for (const redisReply* element : redis::elements_of(reply))
      text.append(as_text(*element)) += '\n';
    return text;
  };
  return as_text(*redis::Connection{redis::Address{url()}, std::chrono::seconds{10}}.run(words));
}

std::uint64_t RedisServer::calls_of(const std::string& name) const {
  const std::string stats = command({"INFO", "commandstats"});
  const std::string label = "cmdstat_" + name + ":calls=";
  const std::size_t at = stats.find(label);
  return at == std::string::npos ? 0 : std::stoull(stats.substr(at + label.size()));
}

void RedisServer::probe() const {
  command({"PING"});
}

MySqlServer::MySqlServer(const MySqlServer* primary, const std::vector<std::string>& options)
    : password{mysql_password()}, is_mariadb{mysql_program().ends_with("mariadbd")} {
  const std::string program = mysql_program();
  std::vector<std::string> common{"--no-defaults", "--datadir=" + (directory_ / "data").string(),
                                  "--tmpdir=" + (directory_ / "").string()};
  if (geteuid() == 0) common.emplace_back("--user=root");

  std::vector<std::string> install{is_mariadb ? find_program({"mariadb-install-db"}) : program};
  install.insert(install.end(), common.begin(), common.end());
  install.emplace_back(is_mariadb ? "--skip-test-db" : "--initialize-insecure");
  install.emplace_back("--skip-name-resolve");
  if (Process{install, directory_ / "log"}.wait() != 0) {
    throw std::runtime_error{install.front() + " failed:\n" + read_file(directory_ / "log")};
  }
  std::ofstream{directory_ / "init.sql"}
      << "SET sql_log_bin = 0;\nCREATE DATABASE IF NOT EXISTS shop CHARACTER SET utf8mb4;\n"
      << "CREATE USER IF NOT EXISTS app@'127.0.0.1' IDENTIFIED BY '" << password
      << "', app@localhost IDENTIFIED BY '" << password << "';\n"
      << "GRANT ALL ON *.* TO app@'127.0.0.1', app@localhost WITH GRANT OPTION;\n"
      << "CREATE USER IF NOT EXISTS modest@'127.0.0.1' IDENTIFIED BY '" << password << "';\n"
      << "GRANT ALL ON shop.* TO modest@'127.0.0.1';\n"
      << "GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO modest@'127.0.0.1';\n"
      << "DROP USER IF EXISTS root@localhost;\n";

  command_ = {program};
  command_.insert(command_.end(), common.begin(), common.end());
  command_.insert(
      command_.end(),
      {"--bind-address=127.0.0.1", "--skip-name-resolve", "--port=" + std::to_string(port_),
       "--socket=" + socket(), "--server-id=" + std::to_string(port_), "--log-bin=binlog",
       "--relay-log=relay", "--binlog-format=ROW", "--max-connections=500", "--log-slave-updates",
       "--init-file=" + (directory_ / "init.sql").string()});
  if (!is_mariadb) {
    command_.insert(command_.end(),
                    {"--mysqlx=OFF", "--gtid-mode=ON", "--enforce-gtid-consistency=ON"});
  }
  command_.insert(command_.end(), options.begin(), options.end());
  start();
  if (primary != nullptr) follow(*primary);
}

std::string MySqlServer::url_at(std::uint16_t port) const {
  return "mysql://app:" + password + "@127.0.0.1:" + std::to_string(port) + "/shop";
}

std::string MySqlServer::modest_url_at(std::uint16_t port) const {
  return "mysql://modest:" + password + "@127.0.0.1:" + std::to_string(port) + "/shop";
}

void MySqlServer::execute(const std::string& sql) const {
  cw::MySql{url(), {.timeout = std::chrono::seconds{60}}}.execute(sql);
}

std::uint64_t MySqlServer::status(const std::string& name) const {
  using Row = std::pair<std::string, std::uint64_t>;
  return cw::MySql{url()}.query<Row>("SHOW GLOBAL STATUS LIKE '" + name + '\'').at(0).second;
}

void MySqlServer::probe() const {
  execute("DO 1");
}

void MySqlServer::follow(const MySqlServer& primary) const {
  if (is_mariadb) execute("SET GLOBAL gtid_slave_pos = @@global.gtid_binlog_pos");
  const std::string source = is_mariadb ? " MASTER" : " SOURCE";
  execute(std::string{is_mariadb ? "CHANGE MASTER TO MASTER_USE_GTID = slave_pos,"
                                 : "CHANGE REPLICATION SOURCE TO SOURCE_AUTO_POSITION = 1, "
                                   "GET_SOURCE_PUBLIC_KEY = 1,"} +
          source + "_HOST = '127.0.0.1'," + source + "_PORT = " + std::to_string(primary.port()) +
          ',' + source + "_USER = 'app'," + source + "_PASSWORD = '" + primary.password + "'," +
          source + "_CONNECT_RETRY = 1");
  execute("START REPLICA");
}

void MySqlServer::catch_up_with(const MySqlServer& primary) const {
  const std::string position =
      cw::MySql{primary.url()}
          .query<std::string>(is_mariadb ? "SELECT @@global.gtid_binlog_pos"
                                         : "SELECT @@global.gtid_executed")
          .at(0);
  const std::string wait = is_mariadb ? "MASTER_GTID_WAIT" : "WAIT_FOR_EXECUTED_GTID_SET";
  const cw::MySql own{url(), {.timeout = std::chrono::seconds{90}}};
  if (own.query<int>("SELECT " + wait + "(?, 60)", position).at(0) != 0)
    throw std::runtime_error{"the replica does not catch up:\n" + read_file(directory_ / "log")};
}

void MySqlServer::demote() const {
  execute("SET GLOBAL read_only = ON");
}

void MySqlServer::promote() const {
  execute("STOP REPLICA");
  execute("RESET REPLICA ALL");
  execute("SET GLOBAL read_only = OFF");
}

}  // namespace support
