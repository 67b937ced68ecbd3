#pragma once

// Which C++ types go in which columns, and how.

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include "cachewright/codec/key_text.hpp"
#include "cachewright/codec/text.hpp"
#include "cachewright/codec/value_bytes.hpp"
#include "cachewright/mysql/cell.hpp"
#include "cachewright/mysql/column.hpp"

namespace cachewright::detail::mysql {

using Family = Column::Family;

/// Whether `Span` can hold every fraction of a second that the column can.
template <class Span>
[[nodiscard]] bool is_as_fine_as(const Column& column) {
  Time step = std::chrono::seconds{1};
  for (unsigned digit = 0; digit < column.scale; ++digit) step /= 10;
  if (column.family == Family::date) step = std::chrono::days{1};
  return std::chrono::floor<Span>(step) == step;
}

/// Whether a field of type `T` can stand for the column without losing anything. NULL and the
/// sign of an integer are checked for each value instead.
template <class T>
[[nodiscard]] bool fits(const Column& column) {
  const Family family = column.family;
  if constexpr (HasCodec<T> || ByteString<T>) {
    return family == Family::text || family == Family::binary || family == Family::enumeration ||
           family == Family::uuid || family == Family::other_text || family == Family::decimal;
  } else if constexpr (is_a<T, std::optional>) {
    return fits<typename T::value_type>(column);
  } else if constexpr (std::integral<T>) {
    return (family == Family::integer && column.bits <= 8 * sizeof(T)) ||
           (family == Family::decimal && column.scale == 0);
  } else if constexpr (std::is_enum_v<T>) {
    return family == Family::integer ||
           (HasEnumerators<T> && (family == Family::enumeration || family == Family::text));
  } else if constexpr (Real<T>) {
    return family == Family::real && column.bits <= 8 * sizeof(T);
  } else if constexpr (TimeSpan<T>) {
    return family == Family::time && is_as_fine_as<T>(column);
  } else if constexpr (WallTime<T>) {
    return (family == Family::date || family == Family::date_time) &&
           is_as_fine_as<typename T::duration>(column);
  } else {
    static_assert(std::same_as<T, std::chrono::year_month_day>,
                  "this field type has no column type; give it a cachewright::Codec");
    return family == Family::date;
  }
}

/// The number of digits after the point that matter.
[[nodiscard]] inline long decimal_places(std::string_view text) {
  const std::size_t exponent_at = std::min(text.find_first_of("eE"), text.size());
  std::string_view power = text.substr(std::min(exponent_at + 1, text.size()));
  if (power.starts_with('+')) power.remove_prefix(1);
  const std::string_view digits = text.substr(0, exponent_at);
  const std::size_t last = digits.find_last_of("123456789");
  if (last == std::string_view::npos) return 0;
  const auto point =
      static_cast<long>(std::min(digits.find('.'), digits.find_last_of("0123456789") + 1));
  const long places = static_cast<long>(last) - point + (std::cmp_less(last, point) ? 1 : 0);
  return places - parse_integer<int>(power).value_or(0);
}

[[noreturn]] inline void reject(const Column* column, const std::string& cause) {
  throw Rejected{(column != nullptr ? "column " + quoted_name(column->name) : "a parameter") +
                 ": " + cause};
}

[[nodiscard]] inline Cell text_cell(std::string bytes, const Column* column, bool is_binary) {
  if (column != nullptr) is_binary = column->family == Family::binary;
  // The server would round, even in strict mode.
  if (column != nullptr && column->family == Family::decimal &&
      decimal_places(bytes) > column->scale) {
    reject(column, bytes + " has more decimal places than " + column->full_type);
  }
  // The server would take a number as a position.
  if (column != nullptr && column->family == Family::enumeration && parse_integer<long>(bytes) &&
      !column->full_type.contains('\'' + bytes + '\'')) {
    reject(column, bytes + " is not one of its values");
  }
  return is_binary ? Cell{Blob{std::move(bytes)}} : Cell{std::move(bytes)};
}

/// In seconds, as a real, so that comparing spans of different units cannot overflow.
template <class Span>
[[nodiscard]] double seconds_in(Span span) noexcept {
  return std::chrono::duration<double>{span}.count();
}

/// `column` is null for a parameter of the user's own statement. Throws `Rejected`.
template <class T>
[[nodiscard]] Cell to_cell(const T& value, const Column* column = nullptr) {
  using namespace std::chrono;
  if constexpr (HasCodec<T>) {
    return text_cell(Codec<T>::encode(value), column, false);
  } else if constexpr (std::same_as<T, std::nullopt_t>) {
    return {};
  } else if constexpr (std::convertible_to<T, std::string_view>) {
    return text_cell(std::string{value}, column, false);
  } else if constexpr (ByteString<T>) {
    return text_cell(std::string{bytes_of(value)}, column, true);
  } else if constexpr (is_a<T, std::optional>) {
    return value ? to_cell(*value, column) : Cell{};
  } else if constexpr (std::integral<T>) {
    return static_cast<Widest<T>>(value);
  } else if constexpr (std::is_enum_v<T>) {
    if constexpr (HasEnumerators<T>) {
      if (column == nullptr || column->family != Family::integer) {
        for (const auto& [name, each] : cachewright_enumerators(std::type_identity<T>{})) {
          if (each == value) return std::string{name};
        }
        reject(column, "CACHEWRIGHT_ENUM does not list this value");
      }
    }
    return to_cell(std::to_underlying(value));
  } else if constexpr (Real<T>) {
    if (!std::isfinite(value)) reject(column, "MySQL has no infinity or NaN");
    return double{value};
  } else if constexpr (TimeSpan<T>) {
    if (std::abs(seconds_in(value)) >= seconds_in(hours{839}))
      reject(column, "a TIME is under 839 hours");
    return floor<Time>(value);
  } else if constexpr (WallTime<T>) {
    const auto day =
        seconds_in(value.time_since_epoch()) < 1e12 && seconds_in(value.time_since_epoch()) > -1e12
            ? floor<days>(value)
            : sys_days::max();
    if (day < sys_days{year{1} / 1 / 1} || day > sys_days{year{9999} / 12 / 31}) {
      reject(column, "the year must be from 1 to 9999");
    }
    return floor<Time>(value);
  } else {
    static_assert(std::same_as<T, year_month_day>,
                  "this type has no SQL form; give it a cachewright::Codec");
    if (!value.ok()) reject(column, "the date does not exist");
    return to_cell(sys_days{value}, column);
  }
}

template <TimeSpan Span>
[[nodiscard]] std::optional<Span> exactly(Time time) {
  if (std::abs(seconds_in(time)) >= seconds_in(Span::max())) return std::nullopt;
  const auto span = std::chrono::floor<Span>(time);
  return std::chrono::floor<Time>(span) == time ? std::optional{span} : std::nullopt;
}

template <class T>
[[nodiscard]] std::optional<T> number_from(const Cell& cell) {
  T number{};
  const auto* text = std::get_if<std::string>(&cell);  // A DECIMAL.
  if constexpr (std::integral<T>) {
    if (const auto* whole = std::get_if<std::int64_t>(&cell); whole && narrow(*whole, number))
      return number;
    if (const auto* whole = std::get_if<std::uint64_t>(&cell); whole && narrow(*whole, number))
      return number;
    if (text != nullptr) return parse_integer<T>(*text);
  } else {
    if (const auto* real = std::get_if<double>(&cell); real && narrow(*real, number)) return number;
    const char* end = text != nullptr ? text->data() + text->size() : nullptr;
    if (text != nullptr && !text->empty() && std::from_chars(text->data(), end, number).ptr == end)
      return number;
  }
  return std::nullopt;
}

/// Empty if the cell does not fit a `T`.
template <class T>
[[nodiscard]] std::optional<T> from_cell(Cell&& cell) {
  [[maybe_unused]] auto* text = std::get_if<std::string>(&cell);
  if constexpr (HasCodec<T>) {
    if (text != nullptr) return Codec<T>::decode(*text);
  } else if constexpr (std::same_as<T, std::string>) {
    if (text != nullptr) return std::move(*text);
  } else if constexpr (ByteString<T>) {
    if (text != nullptr) return from_bytes<T>(*text);
  } else if constexpr (is_a<T, std::optional>) {
    if (is_null(cell)) return std::optional<T>{std::in_place};
    if (T inner = from_cell<typename T::value_type>(std::move(cell)))
      return std::optional<T>{std::in_place, std::move(inner)};
  } else if constexpr (std::is_arithmetic_v<T>) {
    return number_from<T>(cell);
  } else if constexpr (std::is_enum_v<T>) {
    if constexpr (HasEnumerators<T>) {
      for (const auto& [name, each] : cachewright_enumerators(std::type_identity<T>{})) {
        if (text != nullptr && lowercase(name) == lowercase(*text)) return each;
      }
    }
    if (const auto number = number_from<std::underlying_type_t<T>>(cell))
      return static_cast<T>(*number);
  } else if constexpr (TimeSpan<T>) {
    if (const auto* time = std::get_if<Time>(&cell)) return exactly<T>(*time);
  } else if constexpr (WallTime<T>) {
    const auto* moment = std::get_if<DateTime>(&cell);
    if (const auto span =
            moment ? exactly<typename T::duration>(moment->time_since_epoch()) : std::nullopt)
      return T{*span};
  } else {
    if (const auto day = from_cell<std::chrono::sys_days>(std::move(cell))) return T{*day};
  }
  return std::nullopt;
}

/// Throws `InvalidArgument`, naming the column, if the cell does not fit.
template <class T>
[[nodiscard]] T take_cell(Cell& cell, std::string_view column) {
  const bool was_null = is_null(cell);
  std::optional<T> value = from_cell<T>(std::move(cell));
  if (value) return std::move(*value);
  throw InvalidArgument{"column " + quoted_name(column) +
                        (was_null ? " is NULL, but its field is not a std::optional"
                                  : " holds a value that does not fit its field")};
}

/// One row of the user's own query: a struct by column name, a tuple by position, or one value.
template <class Row>
[[nodiscard]] Row take_row(Cells& cells, const std::vector<std::string>& columns) {
  const auto take = [&]<class T>(T& target, std::size_t at) {
    target = take_cell<T>(cells[at], columns[at]);
  };
  if constexpr (HasFields<Row> && !HasCodec<Row>) {
    Row row{};
    for_each_field<Row>([&](const auto& field) {
      const auto found = std::ranges::find(columns, lowercase(field.name));
      if (found == columns.end())
        throw InvalidArgument{"the result has no column " + quoted_name(field.name)};
      take(row.*field.member, static_cast<std::size_t>(found - columns.begin()));
    });
    return row;
  } else if constexpr (TupleLike<Row> && !HasCodec<Row>) {
    require(cells.size() == std::tuple_size_v<Row>,
            "the result's columns and the tuple's differ in number");
    Row row{};
    std::size_t at = 0;
    for_each_part(row, [&](auto& part) { take(part, at++); });
    return row;
  } else {
    require(cells.size() == 1, "the result has several columns, so it needs a tuple or a struct");
    return take_cell<Row>(cells[0], columns[0]);
  }
}

template <class Row>
[[nodiscard]] std::vector<Row> take_rows(Result result) {
  for (std::string& column : result.columns) column = lowercase(column);
  std::vector<Row> rows;
  rows.reserve(result.rows.size());
  for (Cells& cells : result.rows) rows.push_back(take_row<Row>(cells, result.columns));
  return rows;
}

}  // namespace cachewright::detail::mysql
