#pragma once

// Turns a field into the text that the application would have in its key.

#include <algorithm>
#include <optional>
#include <string>

#include "cachewright/cdc/change.hpp"
#include "cachewright/codec/key_text.hpp"
#include "cachewright/codec/text.hpp"
#include "cachewright/mysql/column.hpp"

namespace cachewright::detail::cdc {

using Form = Field::Form;

[[nodiscard]] inline std::uint64_t from_little_endian(std::string_view bytes) noexcept {
  std::uint64_t number = 0;
  for (std::size_t at = bytes.size(); at-- > 0;) {
    number = number << 8 | static_cast<unsigned char>(bytes[at]);
  }
  return number;
}

/// `fill` is what the bits above the bytes hold.
[[nodiscard]] inline std::uint64_t from_big_endian(std::string_view bytes,
                                                   std::uint64_t fill = 0) noexcept {
  for (const char byte : bytes) fill = fill << 8 | static_cast<unsigned char>(byte);
  return fill;
}

[[nodiscard]] inline std::optional<std::string> from_base64(std::string_view text) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  std::size_t pending = 0;
  unsigned bits = 0;
  for (const char each : text.substr(0, text.find_last_not_of('=') + 1)) {
    const std::size_t digit = digits.find(each == '-' ? '+' : each == '_' ? '/' : each);
    if (digit == std::string_view::npos) return std::nullopt;
    pending = pending << 6 | digit;
    bits += 6;
    if (bits >= 8) bytes += static_cast<char>(pending >> (bits -= 8));
  }
  return bytes;
}

/// 16 bytes as hexadecimal digits, with the usual hyphens.
[[nodiscard]] inline std::string format_uuid(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    if (at == 4 || at == 6 || at == 8 || at == 10) text += '-';
    const auto byte = static_cast<unsigned char>(bytes[at]);
    text += {digits[byte >> 4], digits[byte & 0xf]};
  }
  return text;
}

/// Debezium's `precise` form of a number. Nothing if it does not fit 64 bits.
[[nodiscard]] inline std::optional<std::string> integer_from_base64(std::string_view text) {
  const auto bytes = from_base64(text);
  if (!bytes || bytes->empty() || bytes->size() > (bytes->front() == 0 ? 9 : 8)) return {};
  if ((bytes->front() & 0x80) == 0) return std::to_string(from_big_endian(*bytes));
  return std::to_string(static_cast<std::int64_t>(from_big_endian(*bytes, ~std::uint64_t{0})));
}

/// The bytes whose values are the characters of `utf8`.
[[nodiscard]] inline std::optional<std::string> from_latin1(std::string_view utf8) {
  std::string bytes;
  for (std::size_t at = 0; at < utf8.size(); ++at) {
    const auto lead = static_cast<unsigned char>(utf8[at]);
    if (lead >= 0x80 && ((lead | 1) != 0xc3 || ++at == utf8.size())) return std::nullopt;
    bytes += lead < 0x80 ? utf8[at] : static_cast<char>(lead << 6 | (utf8[at] & 0x3f));
  }
  return bytes;
}

/// Sources disagree on the sign of a number, but not on its bits.
[[nodiscard]] inline std::optional<std::string> integer_text(const Field& field,
                                                             const mysql::Column& column) {
  std::optional<std::uint64_t> bits;
  if (field.form == Form::little_endian) {
    bits = from_little_endian(field.bytes);
    if (column.type == "year" && bits != 0) *bits += 1900;
  } else if (field.form == Form::big_endian) {
    bits = from_big_endian(field.bytes);
  } else if (field.form == Form::number || field.form == Form::canal_text) {
    bits = parse_integer<std::uint64_t>(field.bytes);
    if (!bits) bits = parse_integer<std::int64_t>(field.bytes);
  } else if (column.type == "bigint" &&
             (field.form == Form::text || field.form == Form::base64_integer)) {
    return integer_from_base64(field.bytes);
  }
  if (!bits) return std::nullopt;
  const unsigned unused = 64 - std::clamp(column.bits, 1U, 64U);
  return column.is_unsigned ? std::to_string(*bits << unused >> unused)
                            : std::to_string(static_cast<std::int64_t>(*bits << unused) >> unused);
}

[[nodiscard]] inline std::optional<std::string> binary_text(const Field& field,
                                                            const mysql::Column& column) {
  std::optional<std::string> bytes;
  if (field.form == Form::stored_text) bytes = field.bytes;
  if (field.form == Form::canal_text) bytes = from_latin1(field.bytes);
  if (field.form == Form::text || field.form == Form::base64_bytes)
    bytes = from_base64(field.bytes);
  if (bytes && bytes->size() > column.length) return std::nullopt;  // Perhaps it is hexadecimal.
  // The binlog leaves out the padding.
  if (bytes && column.type == "binary") bytes->resize(column.length, '\0');
  return bytes;
}

/// As MariaDB writes a UUID. A source has that text, or the 16 bytes.
[[nodiscard]] inline std::optional<std::string> uuid_text(const Field& field) {
  constexpr std::size_t size = 16;
  if (field.form != Form::stored_text && field.bytes.size() == 2 * size + 4 &&
      field.bytes[8] == '-')
    return lowercase(field.bytes);
  mysql::Column as_bytes;
  as_bytes.type = "binary";
  as_bytes.length = size;
  const std::optional<std::string> bytes = binary_text(field, as_bytes);
  return bytes ? std::optional{format_uuid(*bytes)} : std::nullopt;
}

/// The label at a position from 1, in a type such as `enum('a','it''s')`.
[[nodiscard]] inline std::optional<std::string> enum_label(std::string_view type,
                                                           std::uint64_t position) {
  if (type.contains('\\')) return std::nullopt;
  std::string label;
  for (std::size_t at = type.find('\''); position > 0; --position, at = type.find('\'', at + 1)) {
    if (at == std::string_view::npos) return std::nullopt;
    label.clear();
    for (++at; at + 1 < type.size() && (type[at] != '\'' || type[at + 1] == '\''); ++at) {
      label += type[type[at] == '\'' ? at++ : at];
    }
  }
  // The schema shows a question mark for what its own character set lacks.
  return !label.contains('?') ? std::optional{label} : std::nullopt;
}

/// Whether the bytes of a `stored_text` are UTF-8 as they stand.
[[nodiscard]] inline bool is_utf8(std::string_view bytes, const mysql::Column& column) {
  const std::string& charset = column.charset;
  if (charset.starts_with("utf8")) return true;
  return !charset.starts_with("utf") && charset != "ucs2" && charset != "swe7" &&
         std::ranges::all_of(bytes, [](char byte) { return (byte & 0x80) == 0; });
}

/// Nothing if the field cannot be a value of the column. `stored_text` is not converted.
[[nodiscard]] inline std::optional<std::string> text_of(const Field& field,
                                                        const mysql::Column& column) {
  using Family = mysql::Column::Family;
  if (column.family == Family::integer) return integer_text(field, column);
  if (column.family == Family::binary) return binary_text(field, column);
  if (column.family == Family::uuid) return uuid_text(field);
  if (field.form == Form::text) return std::string{field.bytes};
  if (column.family == Family::text) {
    if (field.form != Form::canal_text && field.form != Form::stored_text) return std::nullopt;
    return std::string{field.bytes};
  }
  if (field.form == Form::little_endian) {
    return enum_label(column.full_type, from_little_endian(field.bytes));
  }
  const auto position = parse_integer<std::uint64_t>(field.bytes);
  if (field.form != Form::canal_text || !position) return std::nullopt;
  return enum_label(column.full_type, *position);
}

}  // namespace cachewright::detail::cdc
