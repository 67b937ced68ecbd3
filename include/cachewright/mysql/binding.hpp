#pragma once

// Moves cells to and from the client library's buffers, in the binary protocol.

#include <mysql.h>

#include <array>
#include <chrono>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

#include "cachewright/mysql/cell.hpp"

namespace cachewright::detail::mysql {

/// `bool` in libmysqlclient, and `char` in MariaDB Connector/C.
using Flag = std::remove_pointer_t<decltype(MYSQL_BIND::is_null)>;

[[nodiscard]] inline MYSQL_TIME to_mysql_time(Time span) noexcept {
  const auto days = std::chrono::floor<std::chrono::days>(std::chrono::abs(span));
  const std::chrono::hh_mm_ss clock{std::chrono::abs(span) - days};
  MYSQL_TIME time{};
  time.time_type = MYSQL_TIMESTAMP_TIME;
  time.neg = static_cast<Flag>(span < Time{0});
  time.day = static_cast<unsigned>(days.count());
  time.hour = static_cast<unsigned>(clock.hours().count());
  time.minute = static_cast<unsigned>(clock.minutes().count());
  time.second = static_cast<unsigned>(clock.seconds().count());
  time.second_part = static_cast<unsigned long>(clock.subseconds().count());
  return time;
}

[[nodiscard]] inline MYSQL_TIME to_mysql_time(DateTime moment) noexcept {
  const auto midnight = std::chrono::floor<std::chrono::days>(moment);
  const std::chrono::year_month_day date{midnight};
  MYSQL_TIME time = to_mysql_time(moment - midnight);
  time.time_type = MYSQL_TIMESTAMP_DATETIME;
  time.year = static_cast<unsigned>(int{date.year()});
  time.month = unsigned{date.month()};
  time.day = unsigned{date.day()};
  return time;
}

/// A date that does not exist, such as 0000-00-00, becomes text, which no date field accepts.
[[nodiscard]] inline Cell from_mysql_time(const MYSQL_TIME& time, bool is_span) {
  namespace chrono = std::chrono;
  const Time clock = chrono::hours{time.hour} + chrono::minutes{time.minute} +
                     chrono::seconds{time.second} + Time{time.second_part};
  if (is_span) return (clock + chrono::days{time.day}) * (time.neg ? -1 : 1);
  const chrono::year_month_day date{chrono::year{static_cast<int>(time.year)},
                                    chrono::month{time.month}, chrono::day{time.day}};
  if (!date.ok()) return std::string{"invalid date"};
  return chrono::sys_days{date} + clock;
}

/// Points at `cells`, which must outlive it.
class Parameters {
 public:
  explicit Parameters(std::span<const Cell> cells) : binds_(cells.size()) {
    for (std::size_t at = 0; at < cells.size(); ++at) {
      std::visit([&](const auto& value) { bind(binds_[at], value); }, cells[at]);
    }
  }

  [[nodiscard]] MYSQL_BIND* binds() noexcept { return binds_.data(); }

 private:
  static void point(MYSQL_BIND& bind, enum_field_types type, const void* data) noexcept {
    bind.buffer_type = type;
    bind.buffer = const_cast<void*>(data);  // The library only reads parameters.
  }

  template <class T>
  void bind(MYSQL_BIND& bind, const T& value) {
    if constexpr (std::is_same_v<T, std::monostate>) {
      bind.buffer_type = MYSQL_TYPE_NULL;
    } else if constexpr (std::is_arithmetic_v<T>) {
      point(bind, std::is_integral_v<T> ? MYSQL_TYPE_LONGLONG : MYSQL_TYPE_DOUBLE, &value);
      bind.is_unsigned = Flag{std::is_unsigned_v<T>};
    } else if constexpr (std::is_same_v<T, std::string>) {
      point(bind, MYSQL_TYPE_STRING, value.data());
      bind.buffer_length = value.size();
    } else if constexpr (std::is_same_v<T, Blob>) {
      this->bind(bind, value.bytes);
      bind.buffer_type = MYSQL_TYPE_BLOB;
    } else {
      times_.reserve(binds_.size());
      point(bind, std::is_same_v<T, Time> ? MYSQL_TYPE_TIME : MYSQL_TYPE_DATETIME,
            &times_.emplace_back(to_mysql_time(value)));
    }
  }

  std::vector<MYSQL_BIND> binds_;
  std::vector<MYSQL_TIME> times_;
};

/// Changes with the column's type, and with the indexes that it is in.
[[nodiscard]] inline std::size_t type_hash(const MYSQL_FIELD& field) noexcept {
  constexpr unsigned flags = UNSIGNED_FLAG | BINARY_FLAG | ENUM_FLAG | ON_UPDATE_NOW_FLAG |
                             PRI_KEY_FLAG | UNIQUE_KEY_FLAG | PART_KEY_FLAG;
  std::size_t hash = field.length;
  for (const unsigned part :
       {static_cast<unsigned>(field.type), field.decimals, field.flags & flags})
    hash = hash * 1'000'003 + part;
  return hash;
}

/// Receives one row at a time.
class RowBuffer {
 public:
  explicit RowBuffer(std::span<const MYSQL_FIELD> fields)
      : fields_{fields}, binds_(fields.size()), slots_(fields.size()) {
    for (std::size_t at = 0; at < fields.size(); ++at) {
      binds_[at].buffer_type = buffer_type_for(fields[at].type);
      binds_[at].is_unsigned = static_cast<Flag>((fields[at].flags & UNSIGNED_FLAG) != 0);
      binds_[at].buffer = slots_[at].bytes.data();
      binds_[at].buffer_length = slots_[at].bytes.size();
      binds_[at].length = &slots_[at].length;
      binds_[at].is_null = &slots_[at].is_null;
    }
  }

  [[nodiscard]] MYSQL_BIND* binds() noexcept { return binds_.data(); }

  /// The row just fetched. Returns false if a long value cannot be read.
  [[nodiscard]] bool take(MYSQL_STMT* statement, Cells& row) const {
    row.reserve(slots_.size());
    for (unsigned at = 0; at < slots_.size(); ++at) {
      const Slot& slot = slots_[at];
      if (slot.is_null || binds_[at].buffer_type != MYSQL_TYPE_BLOB ||
          slot.length <= slot.bytes.size()) {
        row.push_back(cell_at(at));
        continue;
      }
      std::string bytes(slot.length, '\0');
      MYSQL_BIND whole{};
      whole.buffer_type = MYSQL_TYPE_BLOB;
      whole.buffer = bytes.data();
      whole.buffer_length = bytes.size();
      if (mysql_stmt_fetch_column(statement, &whole, at, 0) != 0) return false;
      row.emplace_back(std::move(bytes));
    }
    return true;
  }

 private:
  struct Slot {
    alignas(MYSQL_TIME) std::array<char, 256> bytes;
    unsigned long length = 0;
    Flag is_null{};

    template <class T>
    [[nodiscard]] T as() const noexcept {
      T value;
      std::memcpy(&value, bytes.data(), sizeof value);
      return value;
    }
  };

  static enum_field_types buffer_type_for(enum_field_types type) noexcept {
    switch (type) {
      case MYSQL_TYPE_TINY:
      case MYSQL_TYPE_SHORT:
      case MYSQL_TYPE_INT24:
      case MYSQL_TYPE_LONG:
      case MYSQL_TYPE_LONGLONG:
      case MYSQL_TYPE_YEAR:
        return MYSQL_TYPE_LONGLONG;
      case MYSQL_TYPE_FLOAT:
      case MYSQL_TYPE_DOUBLE:
      case MYSQL_TYPE_TIME:
      case MYSQL_TYPE_DATE:
      case MYSQL_TYPE_DATETIME:
      case MYSQL_TYPE_TIMESTAMP:
        return type;
      default:
        return MYSQL_TYPE_BLOB;
    }
  }

  [[nodiscard]] Cell cell_at(std::size_t at) const {
    const Slot& slot = slots_[at];
    if (slot.is_null) return {};
    switch (binds_[at].buffer_type) {
      case MYSQL_TYPE_LONGLONG:
        return binds_[at].is_unsigned ? Cell{slot.as<std::uint64_t>()}
                                      : Cell{slot.as<std::int64_t>()};
      case MYSQL_TYPE_FLOAT:
        return double{slot.as<float>()};
      case MYSQL_TYPE_DOUBLE:
        return slot.as<double>();
      case MYSQL_TYPE_BLOB:
        break;
      default:
        return from_mysql_time(slot.as<MYSQL_TIME>(), fields_[at].type == MYSQL_TYPE_TIME);
    }
    std::string bytes{slot.bytes.data(), slot.length};
    if (fields_[at].type != MYSQL_TYPE_BIT) return bytes;
    std::uint64_t bits = 0;
    for (const char byte : bytes) bits = bits << 8 | static_cast<unsigned char>(byte);
    return bits;
  }

  std::span<const MYSQL_FIELD> fields_;
  std::vector<MYSQL_BIND> binds_;
  std::vector<Slot> slots_;
};

}  // namespace cachewright::detail::mysql
