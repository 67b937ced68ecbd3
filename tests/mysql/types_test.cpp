#include "support/mysql_fixture.hpp"

namespace support::mysql_types_test {

namespace chrono = std::chrono;
using Moment = chrono::sys_time<chrono::microseconds>;

enum class Size : std::uint8_t { small, large };
CACHEWRIGHT_ENUM(Size, small, large)

enum class Level : std::int8_t { low = -1, high = 9 };

struct Everything {
  std::uint64_t id = 0;
  std::int64_t big = 0;
  std::int8_t tiny = 0;
  std::uint16_t bits = 0;
  bool flag = false;
  float single = 0;
  double precise = 0;
  Size size{};
  Level level{};
  std::string text;
  std::vector<std::byte> data;
  std::string price;
  chrono::year_month_day day{};
  Moment moment;
  chrono::system_clock::time_point stamp;
  chrono::microseconds span{};
  std::string json;
  std::optional<std::string> note;
  bool operator==(const Everything&) const = default;
};
CACHEWRIGHT_FIELDS(Everything, id, big, tiny, bits, flag, single, precise, size, level, text, data,
                   price, day, moment, stamp, span, json, note)

class MySqlTypes : public WithMySql {
 protected:
  cw::MySqlTable<&Everything::id> create() {
    db.execute(
        "CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, big BIGINT, tiny TINYINT, bits BIT(12), "
        "flag BOOL,"
        " single FLOAT, precise DOUBLE, size ENUM('LARGE', 'small'), level TINYINT, text "
        "MEDIUMTEXT, data LONGBLOB,"
        " price DECIMAL(40, 10), day DATE, moment DATETIME(6), stamp TIMESTAMP(6) NULL, span "
        "TIME(6), json JSON,"
        " note VARCHAR(5))");
    return {db, "t"};
  }

  const Everything extreme{UINT64_MAX,
                           INT64_MIN,
                           -128,
                           0xabc,
                           true,
                           0.1234567F,
                           0.1 + 0.2,
                           Size::large,
                           Level::low,
                           std::string(70'000, 'x') + "😀'\\",
                           {std::byte{0}, std::byte{0xff}},
                           "-123456789012345678901234567890.0123456789",
                           chrono::year{1000} / 1 / 1,
                           chrono::sys_days{chrono::year{9999} / 12 / 31} + 24h - 1us,
                           chrono::sys_seconds{1'700'000'000s} + 1us,
                           -(838h + 59min + 58s + 999'999us),
                           R"({"a": [1, null]})",
                           std::nullopt};
  cw::MySqlTable<&Everything::id> table = create();
};

TEST_F(MySqlTypes, AllComeBackExactly) {
  Everything plain = extreme;
  plain.id = 0;
  plain.text.clear();
  plain.data.clear();
  plain.note = "";
  plain.span = 25h;
  table.save_many({{extreme.id, extreme}, {0, plain}});
  EXPECT_TRUE(table.load(extreme.id) == extreme);
  EXPECT_TRUE(table.load_many({0, 1}) == (std::vector<std::optional<Everything>>{plain, {}}));
  EXPECT_TRUE(cw::detail::decode_value<Everything>(cw::detail::encode_value(extreme)) == extreme);
  EXPECT_EQ(
      db.query<std::string>("SELECT CONCAT_WS(' ', moment, stamp, span, size) FROM t WHERE id > 0")
          .at(0),
      "9999-12-31 23:59:59.999999 2023-11-14 22:13:20.000001 -838:59:58.999999 LARGE");
}

TEST_F(MySqlTypes, AllComeBackExactlyFromABatchOfUpdates) {
  Everything plain;
  plain.day = chrono::year{2024} / 2 / 29;
  plain.stamp += 1h;
  plain.json = "1";
  plain.note = "é";
  plain.price = "0.0000000000";
  for (const auto& pair : {std::pair{plain, extreme}, {extreme, plain}, {plain, extreme}}) {
    auto [one, other] = pair;
    one.id = 1;
    other.id = UINT64_MAX;
    table.save_many({{one.id, one}, {other.id, other}});
    EXPECT_TRUE(table.load(one.id) == one);
    EXPECT_TRUE(table.load(other.id) == other);
  }
}

TEST_F(MySqlTypes, AValueThatWouldBeAlteredIsRejected) {
  const std::map<std::string, std::function<void(Everything&)>> faults{
      {"price", [](Everything& row) { row.price = "1.00000000001"; }},
      {"`price`", [](Everything& row) { row.price = "15e-11"; }},
      {"note", [](Everything& row) { row.note = "too long"; }},
      {"text", [](Everything& row) { row.text = "\xff"; }},
      {"precise", [](Everything& row) { row.precise = std::nan(""); }},
      {"span", [](Everything& row) { row.span = 1000h; }},
      {"day", [](Everything& row) { row.day = chrono::year{2023} / 2 / 29; }},
      {"json", [](Everything& row) { row.json = "{"; }}};
  for (const auto& [column, spoil] : faults) {
    Everything row = extreme;
    spoil(row);
    EXPECT_THAT([&] { table.save(row.id, row); },
                testing::ThrowsMessage<cw::Rejected>(testing::AnyOf(
                    HasSubstr(column), HasSubstr("character string"), HasSubstr("Conversion"))))
        << column;
  }
  Everything padded = extreme;
  padded.price = "1.50000000000000";
  EXPECT_EQ(table.save(padded.id, padded).value().price, "1.5000000000");
}

TEST_F(MySqlTypes, AStoredValueThatDoesNotFitNamesItsColumn) {
  table.save(extreme.id, extreme);
  db.execute("UPDATE t SET tiny = NULL");
  EXPECT_THAT([&] { return table.load(extreme.id); },
              fails_with<cw::InvalidArgument>("`tiny` is NULL"));
  db.execute("UPDATE t SET tiny = 0, flag = 2");
  EXPECT_THAT([&] { return table.load(extreme.id); }, fails_with<cw::InvalidArgument>("`flag`"));
}

TEST_F(MySqlTypes, AColumnThatDoesNotFitIsNamedAtTheStart) {
  for (const std::string column : {"tiny INT", "single DOUBLE", "precise DECIMAL(9, 2)",
                                   "level ENUM('a')", "day DATETIME", "text INT"}) {
    db.execute("ALTER TABLE t MODIFY " + column);
    EXPECT_THAT([&] { cw::MySqlTable<&Everything::id>(db, "t"); },
                fails_with<cw::InvalidArgument>('`' + column.substr(0, column.find(' ')) + '`'));
    db.execute("DROP TABLE t");
    create();
  }
}

}  // namespace support::mysql_types_test
