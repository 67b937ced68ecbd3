#pragma once

// Debezium's ExtractNewRecordState leaves only the new row, and turns a delete into a tombstone or
// into a row with `__deleted`. A change of the primary key comes as a delete and an insert.

#include <map>

#include "cachewright/cdc/messages/image.hpp"
#include "cachewright/cdc/messages/message.hpp"

namespace cachewright::detail::cdc {

/// Reads flattened rows and tombstones. Calls throw `InvalidArgument` if the table is unknown.
class FlattenedRows {
 public:
  /// Notes a change event that is not flattened. On its topic, tombstones only repeat deletes.
  void note_event(std::string_view topic) { state_of(topic).deletes = Deletes::as_rows; }

  /// Whether the message names a table that matters, so that it can only be a row.
  [[nodiscard]] static bool names_interest(const CdcMessage& message, const SchemaAndPayload& value,
                                           ChangeSink& sink) {
    const Origin origin = origin_of(message.topic, value, SchemaAndPayload{Json::none()});
    return !origin.table.empty() && sink.interest_in(origin.database, origin.table) != nullptr;
  }

  void read_row(const CdcMessage& message, const SchemaAndPayload& value, ChangeSink& sink) {
    using Kind = RowChange::Kind;
    const Json& row = value.payload;
    const Json& deleted = row["__deleted"];
    const std::string_view operation = row["__op"].text;
    const Kind kind = deleted.text == "true" || operation == "d" ? Kind::erase
                      : operation == "c" || operation == "r"     ? Kind::insert
                                                                 : Kind::update;
    TopicState& topic_state = state_of(message.topic);
    if (kind == Kind::erase) topic_state.deletes = Deletes::as_rows;
    if (deleted.is(Json::Kind::absent)) topic_state.deletes = Deletes::as_tombstones;
    has_bare_tombstones_ = has_bare_tombstones_ || topic_state.deletes == Deletes::as_tombstones;
    const SchemaAndPayload key = parse_key(message.key);
    for (const auto& table :
         tables_of(origin_of(message.topic, value, key), row, topic_state, sink)) {
      read_image(*table, row, after_);
      apply_schema(*table, value.schema, after_);
      before_ = after_;
      // Of the old row, only what cannot change in an update is known.
      for (std::size_t at = 0; kind == Kind::update && at < before_.size(); ++at) {
        const std::string& column = table->names[at];
        const bool is_fixed = key.payload.descendants > 0
                                  ? !key.payload[column].is(Json::Kind::absent)
                                  : is_among(column, table->primary_key);
        if (!is_fixed) before_[at] = {};
      }
      sink.on_row(*table, {kind, before_, after_, true});
    }
  }

  /// `value` may have a schema, but no payload.
  void read_tombstone(const CdcMessage& message, const SchemaAndPayload& value, ChangeSink& sink) {
    TopicState& topic_state = state_of(message.topic);
    const Deletes deletes =
        topic_state.deletes != Deletes::unknown ? topic_state.deletes : state_of({}).deletes;
    if (deletes == Deletes::as_rows) return sink.on_no_change();
    const SchemaAndPayload key = parse_key(message.key);
    const Origin origin = origin_of(message.topic, value, key);
    // Streams that are not flattened have tombstones too, and nothing suggests that this one is
    // flattened.
    if (!has_bare_tombstones_ && message.key.empty() && origin.database.empty() &&
        !names_interest(message, value, sink)) {
      return sink.on_no_change();
    }
    for (const auto& table : tables_of(origin, key.payload, topic_state, sink)) {
      read_image(*table, key.payload, before_);
      apply_schema(*table, key.schema, before_);
      sink.on_row(*table, {RowChange::Kind::erase, before_, before_, true});
    }
  }

 private:
  using Tables = std::vector<std::shared_ptr<const Interest>>;
  enum class Deletes : std::uint8_t { unknown, as_rows, as_tombstones };

  /// What a topic's messages have shown.
  struct TopicState {
    Deletes deletes = Deletes::unknown;
    bool is_renamed = false;  // Its name has Debezium's form, but is not its table's.
  };

  struct Origin {
    std::string_view database;  // Either may be empty.
    std::string_view table;
    bool is_stated = false;  // The row itself names the table, in `__table` or `__source_table`.
  };

  static constexpr std::size_t most_topics = 10'000;

  TopicState& state_of(std::string_view topic) {
    if (const auto found = topics_.find(topic); found != topics_.end()) return found->second;
    return topics_.size() < most_topics ? topics_[std::string{topic}] : overflow_ = {};
  }

  /// A key that is no JSON object tells nothing.
  SchemaAndPayload parse_key(std::string_view text) try {
    return SchemaAndPayload{text.empty() ? Json::none() : key_parser_.parse(text)};
  } catch (const InvalidArgument&) {
    return SchemaAndPayload{Json::none()};
  }

  static bool is_among(std::string_view name, const std::vector<std::string>& names) {
    return std::ranges::any_of(names, [&](const auto& each) { return same_letters(each, name); });
  }

  /// Removes and returns what is after the last dot.
  static std::string_view take_last_part(std::string_view& name) {
    const std::size_t dot = name.rfind('.');
    const std::string_view part = name.substr(dot + 1);
    name = name.substr(0, dot == std::string_view::npos ? 0 : dot);
    return part;
  }

  /// Debezium names a topic `prefix.database.table`, and a schema that and `.Value` or `.Key`.
  static Origin origin_of(std::string_view topic, const SchemaAndPayload& value,
                          const SchemaAndPayload& key) {
    const auto of_schema = [](const Json& schema) {
      std::string_view name = schema["name"].text;
      const std::string_view last = take_last_part(name);
      return last == "Value" || last == "Key" ? name : std::string_view{};
    };
    Origin origin;
    for (std::string_view name : {key.payload["__dbz__physicalTableIdentifier"].text,
                                  of_schema(value.schema), of_schema(key.schema), topic}) {
      if (name.empty() || !origin.database.empty()) continue;
      origin.table = take_last_part(name);
      if (const std::string_view database = take_last_part(name); !name.empty()) {
        origin.database = database;
      }
    }
    const auto stated = [&](std::string_view name, std::string_view other_name) {
      const Json& field = value.payload[name];
      return field.text.empty() ? value.payload[other_name].text : field.text;
    };
    if (const std::string_view table = stated("__table", "__source_table"); !table.empty()) {
      origin = {table == origin.table ? origin.database : std::string_view{}, table, true};
    }
    if (const std::string_view database = stated("__db", "__source_db"); !database.empty()) {
      if (origin.is_stated || !origin.database.empty()) origin.database = database;
    }
    return origin;
  }

  /// Names of topics and schemas have an underscore for each character that they may not hold.
  static std::string as_in_a_topic(std::string_view name) {
    std::string out;
    for (const char each : lowercase(name)) {
      const bool is_kept = (each >= 'a' && each <= 'z') || (each >= '0' && each <= '9');
      if ((each & 0xc0) != 0x80) out += is_kept ? each : '_';
    }
    return out;
  }

  /// The number of the row's columns, if the table has them all. Added fields do not count.
  static std::optional<std::size_t> columns_in(const Interest& table, const Json& row) {
    std::size_t count = 0;
    for (const Json& member : row) {
      if (table.all_columns.empty() || is_among(member.name, table.all_columns)) {
        ++count;
      } else if (!member.name.starts_with("__")) {
        return std::nullopt;
      }
    }
    return count;
  }

  /// The tables that matter and that the row may be of: by name, or else by its columns.
  static Tables tables_of(const Origin& origin, const Json& row, TopicState& topic_state,
                          ChangeSink& sink) {
    if (!origin.table.empty()) {
      if (auto table = sink.interest_in(origin.database, origin.table)) return {std::move(table)};
      if (origin.is_stated) return {};
    }
    const Tables all = sink.interests();
    Tables found;
    for (const auto& table : all) {
      const bool is_there = as_in_a_topic(table->database) == as_in_a_topic(origin.database);
      if ((is_there || origin.database.empty()) &&
          as_in_a_topic(table->name) == as_in_a_topic(origin.table)) {
        found.push_back(table);
      }
    }
    if (!found.empty() || sink.has_table(origin.table)) return found;
    // If the name has Debezium's form, it is probably right. The row is then matched to another
    // table only if it has every one of that table's columns.
    const bool needs_whole_row = !origin.database.empty() && !topic_state.is_renamed;
    for (const auto& table : all) {
      const auto count = columns_in(*table, row);
      if (count && (!needs_whole_row || count == table->all_columns.size())) found.push_back(table);
    }
    topic_state.is_renamed = topic_state.is_renamed || !found.empty();
    require(!found.empty() || !origin.database.empty(),
            "it is no Debezium change event, nor a flattened row of a known table");
    return found;
  }

  JsonParser key_parser_;
  std::map<std::string, TopicState, std::less<>> topics_;
  TopicState overflow_;
  bool has_bare_tombstones_ = false;  // Some topic's deletes are nothing but tombstones.
  std::vector<Field> before_;
  std::vector<Field> after_;
};

}  // namespace cachewright::detail::cdc
