#pragma once

// What libFuzzer runs. The tests run the same on the inputs that are kept beside this file.

#include <cstdlib>

#include "cachewright/cdc/binlog/decoder.hpp"
#include "cachewright/cdc/messages/decoder.hpp"
#include "cachewright/cdc/messages/splitter.hpp"
#include "cachewright/cdc/sql/touched_tables.hpp"
#include "cachewright/cdc/text_forms.hpp"
#include "cachewright/codec/value_bytes.hpp"

namespace fuzz {

namespace cw = cachewright;
namespace cdc = cw::detail::cdc;

inline void expect(bool holds) {
  if (!holds) std::abort();
}

/// Reads each field that it is given as every kind of key column.
class Sink final : public cdc::ChangeSink {
 public:
  std::shared_ptr<const cdc::Interest> interest_in(std::string_view, std::string_view) override {
    return interest_;
  }

  std::vector<std::shared_ptr<const cdc::Interest>> interests() override { return {interest_}; }

  void on_row(const cdc::Interest& table, const cdc::RowChange& change) override {
    using Family = cw::detail::mysql::Column::Family;
    ++reports;
    for (const cdc::Image image : {change.before, change.after}) {
      expect(image.size() == table.names.size());
      for (const cdc::Field& field : image) {
        for (const Family family :
             {Family::integer, Family::text, Family::binary, Family::enumeration}) {
          column_.family = family;
          if (const auto text = cdc::text_of(field, column_)) {
            expect(cdc::forms_of(*text).front() == *text);
          }
        }
      }
    }
  }

  void on_statement(std::string_view sql, std::string_view default_database) override {
    reports += cdc::tables_touched_by(sql, default_database).is_unbounded ? 1U : 0U;
  }
  void on_doubt(const cdc::Interest*, const std::string&) override { ++reports; }
  void on_no_change() override { ++reports; }
  void on_time(std::int64_t) override {}

  std::size_t reports = 0;

 private:
  std::shared_ptr<cdc::Interest> interest_ =
      std::make_shared<cdc::Interest>(cdc::Interest{{"id", "name"}, {0, 1}});
  cw::detail::mysql::Column column_{"id", "bigint", "enum('a','b''c')", {}, 64, 0, 8, "", ""};
};

/// Events without the file's magic number. Whatever they are, the position must read back.
inline void binlog(std::string_view bytes) {
  for (const char* start : {"mysql-gtid ", "mariadb-gtid "}) {
    cdc::Position position{start};
    Sink sink;
    cdc::BinlogDecoder{position, true}.decode(bytes, sink);
    const std::string text = position.text();
    expect(cdc::Position{text}.text() == text);
  }
}

/// Where a stream is cut into chunks makes no difference.
inline void messages(std::string_view bytes) {
  const auto split = [&](std::size_t chunk) {
    std::vector<std::string> all;
    const auto take = [&](std::string_view message, std::uint64_t) { all.emplace_back(message); };
    cdc::MessageSplitter splitter;
    for (std::size_t at = 0; at < bytes.size(); at += chunk)
      splitter.feed(bytes.substr(at, chunk), take);
    splitter.finish(take);
    return all;
  };
  const std::vector<std::string> whole = split(bytes.size());
  expect(whole == split(3));
  Sink sink;
  for (const auto format :
       {cw::MessageFormat::canal, cw::MessageFormat::debezium, cw::MessageFormat::maxwell}) {
    cdc::MessageDecoder decoder{format};
    for (const std::string& message : whole)
      decoder.decode({message, whole.front()}, sink, [] { return std::string{}; });
  }
}

struct Tree {
  std::int16_t id = 0;
  std::optional<std::optional<std::string>> name;
  std::vector<Tree> children;
};
CACHEWRIGHT_FIELDS(Tree, id, name, children)

template <class T>
void round_trip(std::string_view bytes) {
  const std::optional<T> decoded = cw::detail::decode_value<T>(bytes);
  if (!decoded) return;
  const std::string again = cw::detail::encode_value(*decoded);
  const std::optional<T> second = cw::detail::decode_value<T>(again);
  expect(second && cw::detail::encode_value(*second) == again);
}

/// What decodes encodes again, to bytes that mean the same.
inline void value(std::string_view bytes) {
  round_trip<Tree>(bytes);
  round_trip<std::tuple<bool, float, std::uint64_t, std::chrono::seconds>>(bytes);
  round_trip<std::vector<std::chrono::year_month_day>>(bytes);
}

}  // namespace fuzz
