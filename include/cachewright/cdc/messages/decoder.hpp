#pragma once

#include <array>
#include <concepts>

#include "cachewright/cdc/messages/flattened.hpp"
#include "cachewright/cdc/sql/statement.hpp"
#include "cachewright/mysql/column.hpp"

namespace cachewright::detail::cdc {

/// Reads one stream of one format's messages.
class MessageDecoder {
 public:
  explicit MessageDecoder(MessageFormat format) : format_{format} {}

  /// A message that cannot be read is reported to `on_doubt`, with the place that `where()` names.
  template <std::invocable Where>
  void decode(const CdcMessage& message, ChangeSink& sink, Where where) {
    sink_ = &sink;
    table_.reset();
    try {
      std::string_view text = message.value;
      if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
      const std::string_view content = trimmed(text);
      const bool is_null = content.empty() || content == "null";
      if (format_ == MessageFormat::debezium) {
        // Where a queue has no null, Debezium Server sends the word `default`.
        if (!is_null && content != "default") return read_debezium(message, parser_.parse(text));
        return flattened_.read_tombstone(message, SchemaAndPayload{Json::none()}, sink);
      }
      if (is_null) return sink.on_no_change();
      if (format_ == MessageFormat::canal) read_canal(parser_.parse(text));
      if (format_ == MessageFormat::maxwell) read_maxwell(parser_.parse(text));
    } catch (const InvalidArgument& error) {
      sink.on_doubt(table_.get(), where() + ": " + error.what());
    }
  }

 private:
  using Kind = RowChange::Kind;
  using Form = Field::Form;

  void read_canal(const Json& message) {
    const Json& rows = message["data"];
    const std::string_view sql = message["sql"].text;
    note_time(message["es"], 1);
    // A QUERY with an INSERT, UPDATE or DELETE is only the SQL text of rows that come separately. A
    // change that was logged as a statement has its verb as its type.
    if (message["type"].text == "QUERY" && Statement{sql}.changes_rows())
      return sink_->on_no_change();
    if (message["isDdl"].text == "true" || (!sql.empty() && !rows.is(Json::Kind::array))) {
      return read_statement(sql, message["database"]);
    }
    require(rows.is(Json::Kind::array), "not a Canal message: `data` is not a list of rows");
    if (!find_table(message["database"], message["table"])) return;
    const std::string_view type = message["type"].text;
    const Kind kind = type == "INIT" ? Kind::insert : kind_of(type, {"insert", "update", "delete"});
    const Json& changes = message["old"];
    auto old = changes.begin();
    for (const Json& row : rows) {
      const bool has_old = old != changes.end();
      read_row_and_old(kind, row, has_old ? *old : changes[""]);
      if (has_old) ++old;
    }
  }

  void read_maxwell(const Json& message) {
    const std::string_view type = message["type"].text;
    require(!type.empty(), "not a Maxwell message: it has no `type`");
    if (type.starts_with("table-") || type.starts_with("database-")) {
      return read_statement(message["sql"].text, message["database"]);
    }
    if (type == "bootstrap-start" || type == "bootstrap-complete" || type == "heartbeat") {
      return sink_->on_no_change();
    }
    require(message["data"].is(Json::Kind::object), "not a Maxwell message: `data` is not a row");
    note_time(message["ts"], 1000);
    if (!find_table(message["database"], message["table"])) return;
    const Kind kind =
        type == "bootstrap-insert" ? Kind::insert : kind_of(type, {"insert", "update", "delete"});
    read_row_and_old(kind, message["data"], message["old"]);
  }

  void read_debezium(const CdcMessage& message, const Json& whole) {
    const SchemaAndPayload value{whole};
    const Json& event = value.payload;
    if (event.is(Json::Kind::null)) return flattened_.read_tombstone(message, value, *sink_);
    // A flattened row may have columns of any of these names, but its `source` is no object.
    const bool has_source = event["source"].is(Json::Kind::object);
    if (has_source && !event["op"].text.empty()) {
      flattened_.note_event(message.topic);
      return read_debezium_event(value);
    }
    if (has_source || !FlattenedRows::names_interest(message, value, *sink_)) {
      if (event["ddl"].is(Json::Kind::string) &&
          (has_source || has_only(event, {"ddl", "databaseName", "ts_ms", "tableChanges"}))) {
        return read_statement(event["ddl"].text, event["databaseName"]);
      }
      if (is_debezium_marker(event)) return sink_->on_no_change();
    }
    note_time(event["__source_ts_ms"], 1);
    flattened_.read_row(message, value, *sink_);
  }

  void read_debezium_event(const SchemaAndPayload& value) {
    const Json& event = value.payload;
    const std::string_view operation = event["op"].text;
    if (operation == "m") return sink_->on_no_change();
    const Json& source = event["source"];
    note_time(source["ts_ms"], 1);
    if (!find_table(source["db"], source["table"])) return;
    if (operation == "t") {
      return sink_->on_statement("TRUNCATE " + mysql::quoted_name(source["table"].text),
                                 source["db"].text);
    }
    const Kind kind = operation == "r" ? Kind::insert : kind_of(operation, {"c", "u", "d"});
    read_image(*table_, event["before"], before_);
    read_image(*table_, event["after"], after_);
    for (const Json& part : value.schema["fields"]) {
      if (part["field"].text == "before") apply_schema(*table_, part, before_);
      if (part["field"].text == "after") apply_schema(*table_, part, after_);
    }
    sink_->on_row(*table_, {kind, before_, after_, true});
  }

  /// A heartbeat, or the edge of a transaction.
  static bool is_debezium_marker(const Json& message) {
    const std::string_view status = message["status"].text;
    return (message.descendants == 1 && message["ts_ms"].is(Json::Kind::number)) ||
           ((status == "BEGIN" || status == "END") && message["id"].is(Json::Kind::string) &&
            has_only(message, {"status", "id", "ts_ms", "event_count", "data_collections"}));
  }

  /// The message's database is the one that the statement names, if it names one. So it is known to
  /// be the default database only if the statement does not mention it.
  void read_statement(std::string_view sql, const Json& database) {
    require(!sql.empty(), "a definition was changed, and the message has no SQL");
    sink_->on_statement(sql, Statement{sql}.mentions(database.text) ? "" : database.text);
  }

  bool find_table(const Json& database, const Json& table) {
    require(!table.text.empty(), "the message names no table");
    table_ = sink_->interest_in(database.text, table.text);
    return table_ != nullptr;
  }

  static Kind kind_of(std::string_view word, const std::array<std::string_view, 3>& words) {
    if (same_letters(word, words[0])) return Kind::insert;
    if (same_letters(word, words[1])) return Kind::update;
    require(same_letters(word, words[2]), "the kind of change is unknown");
    return Kind::erase;
  }

  void note_time(const Json& time, std::int64_t unit) {
    const std::int64_t count = parse_integer<std::int64_t>(time.text).value_or(0);
    if (count > 0 && count < (std::int64_t{1} << 48)) sink_->on_time(count * unit);
  }

  /// `old` has only the columns that an update changed.
  void read_row_and_old(Kind kind, const Json& row, const Json& old) {
    const Form strings = format_ == MessageFormat::canal ? Form::canal_text : Form::text;
    read_image(*table_, row, after_, strings);
    read_image(*table_, old, before_, strings);
    for (std::size_t at = 0; at < before_.size(); ++at) {
      if (kind == Kind::erase || before_[at].form == Form::missing) before_[at] = after_[at];
    }
    sink_->on_row(*table_, {kind, before_, after_, true});
  }

  MessageFormat format_;
  JsonParser parser_;
  FlattenedRows flattened_;
  ChangeSink* sink_ = nullptr;
  std::shared_ptr<const Interest> table_;
  std::vector<Field> before_;
  std::vector<Field> after_;
};

}  // namespace cachewright::detail::cdc
