#pragma once

#include <array>
#include <concepts>

#include "cachewright/cdc/change.hpp"
#include "cachewright/cdc/messages/json.hpp"
#include "cachewright/cdc/statement.hpp"

namespace cachewright {

/// Whose JSON a message is. For Canal, that is `flatMessage`.
enum class MessageFormat : std::uint8_t { canal, debezium, maxwell };

namespace detail::cdc {

/// Reads one format's messages.
class MessageDecoder {
 public:
  explicit MessageDecoder(MessageFormat format) : format_{format} {}

  /// What cannot be read becomes a doubt, at the place that `where()` names.
  template <std::invocable Where>
  void decode(std::string_view text, ChangeSink& sink, Where where) {
    sink_ = &sink;
    table_.reset();
    try {
      if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
      if (const auto content = trimmed(text); content.empty() || content == "null") {
        return sink.on_no_change();
      }
      const Json& message = parser_.parse(text);
      if (format_ == MessageFormat::canal) read_canal(message);
      if (format_ == MessageFormat::debezium) read_debezium(message);
      if (format_ == MessageFormat::maxwell) read_maxwell(message);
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
    // The text that accompanies rows. A change in statement format has the type of its verb.
    if (message["type"].text == "QUERY" && Statement{sql}.changes_rows())
      return sink_->on_no_change();
    if (message["isDdl"].text == "true" || (!sql.empty() && !rows.is(Json::Kind::array))) {
      return read_statement(sql);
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
      return read_statement(message["sql"].text);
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

  void read_debezium(const Json& envelope) {
    const Json& payload = envelope["payload"];
    const Json& message = payload.is(Json::Kind::absent) ? envelope : payload;
    const std::string_view operation = message["op"].text;
    if (message["ddl"].is(Json::Kind::string)) return read_statement(message["ddl"].text);
    if (payload.is(Json::Kind::null) || operation == "m" || is_debezium_marker(message)) {
      return sink_->on_no_change();
    }
    require(!operation.empty(), "not a Debezium change event: it has no `op`");
    const Json& source = message["source"];
    note_time(source["ts_ms"], 1);
    if (!find_table(source["db"], source["table"])) return;
    if (operation == "t")
      return sink_->on_statement("TRUNCATE " + std::string{source["table"].text});
    const Kind kind = operation == "r" ? Kind::insert : kind_of(operation, {"c", "u", "d"});
    read_image(message["before"], before_);
    read_image(message["after"], after_);
    for (const Json& part : envelope["schema"]["fields"]) {
      if (part["field"].text == "before") apply_schema(part, before_);
      if (part["field"].text == "after") apply_schema(part, after_);
    }
    sink_->on_row(*table_, {kind, before_, after_, true});
  }

  /// A heartbeat, or the edge of a transaction.
  static bool is_debezium_marker(const Json& message) {
    const std::string_view status = message["status"].text;
    return (message.descendants == 1 && message["ts_ms"].is(Json::Kind::number)) ||
           ((status == "BEGIN" || status == "END") && message["id"].is(Json::Kind::string));
  }

  void apply_schema(const Json& schema, std::vector<Field>& image) const {
    for (std::size_t at = 0; at < image.size(); ++at) {
      if (image[at].form != Form::text) continue;
      for (const Json& column : schema["fields"]) {
        if (column["type"].text != "bytes" ||
            !same_letters(column["field"].text, table_->names[at]))
          continue;
        image[at].form = column["parameters"]["scale"].text == "0" ? Form::base64_integer
                         : column["name"].text.empty()             ? Form::base64_bytes
                                                                   : Form::text;
      }
    }
  }

  void read_statement(std::string_view sql) {
    require(!sql.empty(), "a definition was changed, and the message has no SQL");
    sink_->on_statement(sql);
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
    read_image(row, after_);
    read_image(old, before_);
    for (std::size_t at = 0; at < before_.size(); ++at) {
      if (kind == Kind::erase || before_[at].form == Form::missing) before_[at] = after_[at];
    }
    sink_->on_row(*table_, {kind, before_, after_, true});
  }

  void read_image(const Json& row, std::vector<Field>& image) const {
    image.clear();
    for (const std::string& name : table_->names) image.push_back(field_of(row[name]));
  }

  [[nodiscard]] Field field_of(const Json& value) const {
    switch (value.kind) {
      case Json::Kind::absent:
        return {};
      case Json::Kind::null:
        return {Form::null};
      case Json::Kind::boolean:
        return {Form::number, value.text == "true" ? "1" : "0"};
      case Json::Kind::number:
        return {Form::number, value.text};
      case Json::Kind::string:
        return {format_ == MessageFormat::canal ? Form::canal_text : Form::text, value.text};
      default:
        return {Form::opaque};
    }
  }

  MessageFormat format_;
  JsonParser parser_;
  ChangeSink* sink_ = nullptr;
  std::shared_ptr<const Interest> table_;
  std::vector<Field> before_;
  std::vector<Field> after_;
};

}  // namespace detail::cdc
}  // namespace cachewright
