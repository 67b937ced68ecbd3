#pragma once

#include <random>

#include "support/mysql_fixture.hpp"

namespace support {

/// A table with a column of every type, and after them a key of a signed, an unsigned, a text and a
/// binary column. Triggers write each change to `outbox`, as Maxwell would publish it.
class WideTable {
 public:
  using Key = std::tuple<int, std::uint64_t, std::string, std::string>;

  explicit WideTable(cw::MySql database) : database_{std::move(database)} {
    std::string sql = "CREATE TABLE wide (";
    for (std::size_t at = 0; at < types.size(); ++at)
      sql += column(at) + ' ' + types[at].first + " NULL, ";
    database_.execute(sql +
                      "version INT, a MEDIUMINT, b BIGINT UNSIGNED, c VARCHAR(9) CHARSET latin1, d "
                      "BINARY(3), PRIMARY KEY (a, b, c, d))");
    database_.execute("CREATE TABLE outbox (id INT PRIMARY KEY AUTO_INCREMENT, message TEXT)");
    add_trigger("insert", "'data', " + image("NEW"));
    add_trigger("update", "'data', " + image("NEW") + ", 'old', " + image("OLD"));
    add_trigger("delete", "'data', " + image("OLD"));
    for (const int a : {-8'388'608, -1, 5}) {
      for (const std::uint64_t b : {std::uint64_t{7}, ~std::uint64_t{0}}) {
        for (const char* c : {"x:{", "€ß"}) {
          for (const char* d : {"\xff%\0", "ab\n"}) keys.emplace_back(a, b, c, std::string{d, 3});
        }
      }
    }
  }

  [[nodiscard]] std::optional<int> load(const Key& key) const {
    const auto rows = database_.query<int>("SELECT version FROM wide WHERE " + is(key));
    return rows.empty() ? std::nullopt : std::optional{rows.front()};
  }

  /// MySQL's own binlog tool gives up on a row with a GEOMETRY, which is the last type.
  void replace_geometry() const {
    database_.execute("ALTER TABLE wide MODIFY " + column(types.size() - 1) + " BLOB");
  }

  void change_at_random(std::mt19937& random) {
    const auto any_key = [&] { return keys[random() % keys.size()]; };
    std::string values = "version = " + std::to_string(++version_);
    for (std::size_t at = 0; at < types.size(); ++at) {
      if (random() % 2 == 0)
        values += ", " + column(at) + " = " + (random() % 4 == 0 ? "NULL" : types[at].second);
    }
    const std::string one = is(any_key());
    const std::string several = "a = -1 AND b = 7";
    const std::string assigned = is(any_key(), ", ");
    const std::vector<std::string> statements{
        "REPLACE wide SET " + values + ", " + assigned,
        "INSERT wide SET " + values + ", " + assigned + " ON DUPLICATE KEY UPDATE " + values,
        "UPDATE wide SET " + values + " WHERE " + one,
        "UPDATE wide SET version = version + 1000, c0 = JSON_SET(c0, '$.a', 2) WHERE " + several,
        "UPDATE IGNORE wide SET " + assigned + " WHERE " + one,
        "DELETE FROM wide WHERE " + one};
    if (!session_.info().is_mariadb)
      session_.command("SET binlog_row_value_options = PARTIAL_JSON");
    session_.command(random() % 2 == 0 ? "SET binlog_row_image = FULL"
                                       : "SET binlog_row_image = MINIMAL");
    session_.command(statements[random() % statements.size()]);
  }

  std::vector<std::string> take_messages() {
    auto messages = database_.query<std::string>("SELECT message FROM outbox ORDER BY id");
    database_.execute("DELETE FROM outbox");
    return messages;
  }

  /// Each type, and a value for it.
  static inline const std::vector<std::pair<std::string, std::string>> types{
      {"JSON", R"('{"a": 1, "b": "a text that is long enough to be worth a partial update"}')"},
      {"TINYINT", "-1"},
      {"SMALLINT UNSIGNED", "65535"},
      {"MEDIUMINT", "-2"},
      {"INT", "3"},
      {"BIGINT", "-4"},
      {"FLOAT", "1.5"},
      {"DOUBLE", "-2.5"},
      {"DECIMAL(65,30)", "1.25"},
      {"DECIMAL(5,2)", "-1.25"},
      {"DECIMAL(18,0)", "9"},
      {"BIT(1)", "1"},
      {"BIT(9)", "257"},
      {"BIT(64)", "~0"},
      {"YEAR", "2024"},
      {"DATE", "'2024-02-29'"},
      {"TIME", "'-01:02:03'"},
      {"TIME(3)", "'01:02:03.456'"},
      {"DATETIME", "NOW()"},
      {"DATETIME(6)", "NOW(6)"},
      {"TIMESTAMP", "NOW()"},
      {"TIMESTAMP(1)", "NOW(1)"},
      {"CHAR(5)", "'é'"},
      {"CHAR(255)", "REPEAT('é', 255)"},
      {"VARCHAR(63)", "'v'"},
      {"VARCHAR(300)", "REPEAT('v', 300)"},
      {"BINARY(255)", "'b'"},
      {"VARBINARY(256)", "x'00ff'"},
      {"TINYTEXT", "''"},
      {"TEXT", "'t'"},
      {"MEDIUMBLOB", "REPEAT('m', 66000)"},
      {"LONGBLOB", "'l'"},
      {"ENUM('a','b')", "'b'"},
      {"SET('a','b','c','d','e','f','g','h','i')", "'a,i'"},
      {"GEOMETRY", "POINT(1, 2)"}};

  std::vector<Key> keys;

 private:
  static std::string column(std::size_t index) { return 'c' + std::to_string(index); }

  static std::string is(const Key& key, const std::string& joint = " AND ") {
    const auto& [a, b, c, d] = key;
    return "a = " + std::to_string(a) + joint + "b = " + std::to_string(b) + joint + "c = '" + c +
           '\'' + joint + (d.front() == 'a' ? "d = x'61620a'" : "d = x'ff2500'");
  }

  static std::string image(const std::string& row) {
    return "JSON_OBJECT('a', " + row + ".a, 'b', " + row + ".b, 'c', CONVERT(" + row +
           ".c USING utf8mb4), 'd', TO_BASE64(" + row + ".d))";
  }

  void add_trigger(const std::string& type, const std::string& members) const {
    database_.execute("CREATE TRIGGER on_" + type + " AFTER " + type +
                      " ON wide FOR EACH ROW INSERT outbox SET message ="
                      " JSON_OBJECT('database', 'shop', 'table', 'wide', 'type', '" +
                      type + "', " + members + ')');
  }

  cw::MySql database_;
  cw::detail::mysql::Connection session_{cw::detail::mysql::database_of(database_).address(), 20s};
  int version_ = 0;
};

}  // namespace support
