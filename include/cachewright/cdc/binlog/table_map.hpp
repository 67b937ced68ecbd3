#pragma once

#include <array>
#include <vector>

#include "cachewright/cdc/binlog/cursor.hpp"

namespace cachewright::detail::cdc {

/// How a table's rows are laid out in the events that follow. The binlog has no column names, so
/// the wanted ones are found by position. If DDL has moved them since, its own event is still to
/// come.
class TableMap {
 public:
  /// `in` is at the number of columns.
  TableMap(Cursor in, const Interest& interest) {
    const std::string_view types = in.take(in.packed());
    Cursor metadata{in.take(in.packed())};
    columns_.reserve(types.size());
    for (const char type : types) {
      columns_.push_back(layout_of(static_cast<std::uint8_t>(type), metadata));
      json_columns_ += static_cast<std::uint8_t>(type) == 245 ? 1U : 0U;
    }
    for (std::size_t at = 0; at < interest.ordinals.size(); ++at) {
      require(interest.ordinals[at] < columns_.size(), "the table had fewer columns");
      columns_[interest.ordinals[at]].slot = at;
    }
  }

  /// Which columns an event's images hold.
  struct Selection {
    std::string_view bitmap;
    std::size_t count = 0;
  };

  [[nodiscard]] Selection read_selection(Cursor& in, std::uint64_t width) const {
    require(width == columns_.size(), "its width differs from the table's");
    Selection selection{in.bitmap(width)};
    for (std::size_t at = 0; at < width; ++at)
      selection.count += has_bit(selection.bitmap, at) ? 1U : 0U;
    return selection;
  }

  /// Sets the fields of the wanted columns that the image holds, and steps over the others.
  void read_image(Cursor& in, const Selection& selection, std::vector<Field>& fields) const {
    const std::string_view nulls = in.bitmap(selection.count);
    for (std::size_t at = 0, held = 0; at < columns_.size(); ++at) {
      if (!has_bit(selection.bitmap, at)) continue;
      const Layout& column = columns_[at];
      Field field{Form::null};
      if (!has_bit(nulls, held++)) {
        field = {column.form, in.take(column.is_prefixed ? in.number(column.size) : column.size)};
      }
      if (column.slot < fields.size()) fields[column.slot] = field;
    }
  }

  /// What comes before the new image in an update of part of a JSON value.
  void skip_value_options(Cursor& in) const {
    if ((in.packed() & 1) != 0) in.bitmap(json_columns_);
  }

 private:
  struct Layout {
    std::uint64_t size;  // Of the value, or of the length before it.
    Form form = Form::opaque;
    bool is_prefixed = false;
    std::size_t slot = ~std::size_t{0};
  };

  static Layout prefixed(std::uint64_t size, Form form = Form::opaque) {
    require(size >= 1 && size <= 4, "a column's length has a wrong size");
    return {size, form, true};
  }

  static std::uint64_t decimal_size(std::uint64_t digits) noexcept {
    return digits / 9 * 4 + (digits % 9 + 1) / 2;
  }

  /// CHAR, BINARY, ENUM and SET share a type. The first byte also holds two bits of the length.
  static Layout fixed_text(Cursor& metadata) {
    const std::uint64_t real_type = metadata.number(1);
    const std::uint64_t length = metadata.number(1) | (~real_type & 0x30) << 4;
    if (real_type == 247) return {length, Form::little_endian};
    if (real_type == 248) return {length};
    return prefixed(length > 255 ? 2 : 1, Form::stored_text);
  }

  /// The hidden column of a multi-valued index.
  static Layout typed_array(Cursor& metadata) {
    const std::uint64_t element = metadata.number(1);
    metadata.take(element == 15 ? 3 : element == 246 ? 2 : element >= 17 && element <= 19 ? 1 : 0);
    return prefixed(4);
  }

  /// The numbers are those of `enum_field_types`, which each client library has only in part. The
  /// temporal types from before MySQL 5.6 are refused: MariaDB does not log their size.
  static Layout layout_of(std::uint8_t type, Cursor& metadata) {
    const auto with_fraction = [&](std::uint64_t whole) {
      return Layout{whole + (metadata.number(1) + 1) / 2};
    };
    switch (type) {
      case 1:   // TINYINT
      case 13:  // YEAR
        return {1, Form::little_endian};
      case 2:  // SMALLINT
        return {2, Form::little_endian};
      case 9:  // MEDIUMINT
        return {3, Form::little_endian};
      case 3:  // INT
        return {4, Form::little_endian};
      case 8:  // BIGINT
        return {8, Form::little_endian};
      case 4:  // FLOAT
      case 5:  // DOUBLE
        return {metadata.number(1)};
      case 10:  // DATE
      case 14:
        return {3};
      case 15:  // VARCHAR
        return prefixed(metadata.number(2) > 255 ? 2 : 1, Form::stored_text);
      case 141:  // MariaDB's compressed VARCHAR
        return prefixed(metadata.number(2) > 255 ? 2 : 1);
      case 16: {  // BIT
        const std::uint64_t odd_bits = metadata.number(1);
        return {metadata.number(1) + (odd_bits > 0 ? 1 : 0), Form::big_endian};
      }
      case 17:  // TIMESTAMP
        return with_fraction(4);
      case 18:  // DATETIME
        return with_fraction(5);
      case 19:  // TIME
        return with_fraction(3);
      case 20:
        return typed_array(metadata);
      case 246: {  // DECIMAL
        const std::uint64_t precision = metadata.number(1);
        const std::uint64_t scale = std::min(metadata.number(1), precision);
        return {decimal_size(precision - scale) + decimal_size(scale)};
      }
      case 252:  // BLOB and TEXT
        return prefixed(metadata.number(1), Form::stored_text);
      case 140:  // MariaDB's compressed BLOB
      case 242:  // VECTOR
      case 245:  // JSON
      case 255:  // GEOMETRY
        return prefixed(metadata.number(1));
      case 254:
        return fixed_text(metadata);
      default:
        throw InvalidArgument{"a column has the unknown type " + std::to_string(type)};
    }
  }

  std::vector<Layout> columns_;
  std::size_t json_columns_ = 0;
};

}  // namespace cachewright::detail::cdc
