#pragma once

// Turns a row in JSON into an image.

#include "cachewright/cdc/change.hpp"
#include "cachewright/cdc/messages/json.hpp"

namespace cachewright::detail::cdc {

[[nodiscard]] inline Field field_of(const Json& value, Field::Form form_of_strings) {
  switch (value.kind) {
    case Json::Kind::absent:
      return {};
    case Json::Kind::null:
      return {Field::Form::null};
    case Json::Kind::boolean:
      return {Field::Form::number, value.text == "true" ? "1" : "0"};
    case Json::Kind::number:
      return {Field::Form::number, value.text};
    case Json::Kind::string:
      return {form_of_strings, value.text};
    default:
      return {Field::Form::opaque};
  }
}

inline void read_image(const Interest& table, const Json& row, std::vector<Field>& image,
                       Field::Form form_of_strings = Field::Form::text) {
  image.clear();
  for (const std::string& name : table.names) image.push_back(field_of(row[name], form_of_strings));
}

/// Marks the fields that a Kafka Connect schema calls base64.
inline void apply_schema(const Interest& table, const Json& schema, std::vector<Field>& image) {
  for (std::size_t at = 0; at < image.size(); ++at) {
    if (image[at].form != Field::Form::text) continue;
    for (const Json& column : schema["fields"]) {
      if (column["type"].text != "bytes" || !same_letters(column["field"].text, table.names[at]))
        continue;
      image[at].form = column["parameters"]["scale"].text == "0" ? Field::Form::base64_integer
                       : column["name"].text.empty()             ? Field::Form::base64_bytes
                                                                 : Field::Form::text;
    }
  }
}

/// Whether each member of `object` has one of the `names`.
[[nodiscard]] inline bool has_only(const Json& object,
                                   std::initializer_list<std::string_view> names) {
  for (const Json& member : object) {
    if (std::ranges::find(names, member.name) == names.end()) return false;
  }
  return true;
}

/// A Kafka Connect key or value, with or without the envelope that holds its schema.
struct SchemaAndPayload {
  explicit SchemaAndPayload(const Json& whole)
      : is_wrapped{
            whole["payload"].is(Json::Kind::object) ||
            (whole["payload"].is(Json::Kind::null) && has_only(whole, {"schema", "payload"}))},
        schema{is_wrapped ? whole["schema"] : Json::none()},
        payload{is_wrapped ? whole["payload"] : whole} {}

  bool is_wrapped;  // A flattened row may have a column `payload`, but that is no object.
  const Json& schema;
  const Json& payload;
};

}  // namespace cachewright::detail::cdc
