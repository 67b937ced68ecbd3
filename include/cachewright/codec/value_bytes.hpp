#pragma once

#include <bit>
#include <bitset>
#include <chrono>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/codec/codec.hpp"
#include "cachewright/codec/wire.hpp"
#include "cachewright/core/error.hpp"

namespace cachewright {

/// The most bytes that an encoded value may have in a shared tier or a journal.
inline constexpr std::size_t max_value_bytes = std::size_t{64} << 20;

namespace detail {

template <class T>
concept Real = std::same_as<T, float> || std::same_as<T, double>;

template <class T>
concept TimeSpan = is_a<T, std::chrono::duration> && std::integral<typename T::rep>;

template <class T>
concept WallTime = is_a<T, std::chrono::time_point> && TimeSpan<typename T::duration> &&
                   std::same_as<typename T::clock, std::chrono::system_clock>;

/// A field list is taken on trust, since a type may contain itself; a field that has no encoding
/// fails to compile when it is first encoded.
template <class T>
struct IsEncodable {
  static constexpr bool value = [] {
    if constexpr (HasCodec<T> || std::integral<T> || std::is_enum_v<T> || Real<T> ||
                  ByteString<T> || TimeSpan<T> || WallTime<T> ||
                  std::same_as<T, std::chrono::year_month_day>) {
      return true;
    } else if constexpr (HasFields<T>) {
      return std::default_initializable<T>;
    } else if constexpr (is_a<T, std::optional> || is_a<T, std::vector>) {
      return IsEncodable<typename T::value_type>::value;
    } else if constexpr (TupleLike<T>) {
      return std::default_initializable<T> && every_part<IsEncodable, T>();
    } else {
      return false;
    }
  }();
};

template <class T>
concept Encodable = IsEncodable<T>::value;

template <class T>
void write_item(std::string& out, const T& item, int depth);

template <TimeSpan T>
void write_time(std::string& out, Kind kind, T span) {
  write_head(out, kind, 3);
  write_item(out, span.count(), 0);
  write_head(out, Kind::natural, T::period::num);
  write_head(out, Kind::natural, T::period::den);
}

template <class T>
void write_item(std::string& out, const T& item, int depth) {
  static_assert(Encodable<T>, "this type needs CACHEWRIGHT_FIELDS or a cachewright::Codec");
  require(depth < max_nesting, "the value is nested more than 128 deep");
  if constexpr (HasCodec<T>) {
    write_bytes(out, Codec<T>::encode(item));
  } else if constexpr (std::same_as<T, bool>) {
    write_head(out, Kind::boolean, item ? 1 : 0);
  } else if constexpr (std::integral<T>) {
    const auto bits = static_cast<std::uint64_t>(static_cast<Widest<T>>(item));
    const bool negative = std::cmp_less(static_cast<Widest<T>>(item), 0);
    write_head(out, negative ? Kind::negative : Kind::natural, negative ? ~bits : bits);
  } else if constexpr (std::is_enum_v<T>) {
    write_item(out, std::to_underlying(item), depth);
  } else if constexpr (Real<T>) {
    write_head(out, Kind::real, std::bit_cast<std::uint64_t>(static_cast<double>(item)));
  } else if constexpr (ByteString<T>) {
    write_bytes(out, bytes_of(item));
  } else if constexpr (TimeSpan<T>) {
    write_time(out, Kind::duration, item);
  } else if constexpr (WallTime<T>) {
    write_time(out, Kind::time, item.time_since_epoch());
  } else if constexpr (std::same_as<T, std::chrono::year_month_day>) {
    require(item.ok(), "the value holds a date that does not exist");
    write_item(out, std::chrono::sys_days{item}, depth);
  } else if constexpr (is_a<T, std::optional>) {
    if (!item) return write_head(out, Kind::null, 0);
    if constexpr (is_a<typename T::value_type, std::optional>) write_head(out, Kind::some, 1);
    write_item(out, *item, depth);
  } else if constexpr (is_a<T, std::vector>) {
    write_head(out, Kind::list, item.size());
    for (const typename T::value_type& each : item) write_item(out, each, depth + 1);
  } else if constexpr (HasFields<T>) {
    write_head(out, Kind::record, field_count<T>);
    for_each_field<T>([&](const auto& field) {
      write_bytes(out, field.name);
      write_item(out, item.*field.member, depth + 1);
    });
  } else if constexpr (TupleLike<T>) {
    write_head(out, Kind::list, std::tuple_size_v<T>);
    for_each_part(item, [&](const auto& part) { write_item(out, part, depth + 1); });
  }
}

/// Empty unless the next item is exactly a `T`: nothing is truncated or rounded.
template <class T>
std::optional<T> read_item(WireReader& in, int depth);

template <HasFields T>
bool read_fields(WireReader& in, T& record, int depth);

template <class T>
bool read_into(WireReader& in, T& target, int depth) {
  if constexpr (HasFields<T> && !HasCodec<T>) {
    return depth < max_nesting && read_fields(in, target, depth);
  } else {
    if constexpr (is_a<T, std::optional> && !HasCodec<T>) {
      if constexpr (HasFields<typename T::value_type>) {
        if (target && !in.next_is(Kind::null)) return read_into(in, *target, depth);
      }
    }
    std::optional<T> item = read_item<T>(in, depth);
    if (item) target = std::move(*item);
    return item.has_value();
  }
}

template <std::integral T>
std::optional<T> read_integer(WireReader& in) {
  std::uint64_t number = 0;
  T result{};
  if (in.next_is(Kind::negative)) {
    if (!in.head(Kind::negative, number) || number >> 63 != 0) return std::nullopt;
    if (narrow(static_cast<std::int64_t>(~number), result)) return result;
  } else if (in.head(std::same_as<T, bool> ? Kind::boolean : Kind::natural, number)) {
    if (narrow(number, result)) return result;
  }
  return std::nullopt;
}

/// Stores `from` in `to` if nothing is lost.
template <Real T>
[[nodiscard]] bool narrow(double from, T& to) noexcept {
  // Built-ins, since <cmath> is slow to compile.
  if (__builtin_isfinite(from) && __builtin_fabs(from) > double{std::numeric_limits<T>::max()})
    return false;
  to = static_cast<T>(from);
  return double{to} == from || __builtin_isnan(from);
}

template <TimeSpan T>
std::optional<T> read_time(WireReader& in, Kind kind) {
  typename T::rep count{};
  if (in.head_is(kind, 3) && read_into(in, count, 0) && in.head_is(Kind::natural, T::period::num) &&
      in.head_is(Kind::natural, T::period::den)) {
    return T{count};
  }
  return std::nullopt;
}

template <class Element>
std::optional<std::vector<Element>> read_list(WireReader& in, int depth) {
  std::uint64_t size = 0;
  if (!in.head(Kind::list, size) || size > in.remaining()) return std::nullopt;
  std::vector<Element> list;
  list.reserve(std::min<std::size_t>(size, 1024));  // A corrupt size must not reserve much.
  while (list.size() < size) {
    std::optional<Element> element = read_item<Element>(in, depth + 1);
    if (!element) return std::nullopt;
    list.push_back(std::move(*element));
  }
  return list;
}

/// Fields may come in any order, and unknown ones are skipped. Missing ones stay as they are.
template <HasFields T>
bool read_fields(WireReader& in, T& record, int depth) {
  std::uint64_t size = 0;
  if (!in.head(Kind::record, size)) return false;
  std::bitset<field_count<T>> seen;
  for (; size > 0; --size) {
    std::string_view name;
    if (!in.bytes(name)) return false;
    std::optional<bool> was_read;
    std::size_t index = 0;
    for_each_field<T>([&](const auto& field) {
      if (!was_read && !seen[index] && field.name == name) {
        was_read = read_into(in, record.*field.member, depth + 1);
        seen[index] = true;
      }
      ++index;
    });
    if (!(was_read ? *was_read : in.skip())) return false;
  }
  in.lacks_fields = in.lacks_fields || !seen.all();
  return true;
}

template <HasCodec T>
std::optional<T> decode_by_codec(WireReader& in, std::string_view bytes) {
  in.has_codec_failed = true;  // Also if it throws.
  std::optional<T> item = Codec<T>::decode(bytes);
  in.has_codec_failed = !item;
  return item;
}

template <class T>
std::optional<T> read_item(WireReader& in, int depth) {
  [[maybe_unused]] std::string_view bytes;
  if (depth >= max_nesting) return std::nullopt;
  if constexpr (HasCodec<T>) {
    if (in.bytes(bytes)) return decode_by_codec<T>(in, bytes);
  } else if constexpr (std::integral<T>) {
    return read_integer<T>(in);
  } else if constexpr (std::is_enum_v<T>) {
    if (auto number = read_integer<std::underlying_type_t<T>>(in)) return static_cast<T>(*number);
  } else if constexpr (Real<T>) {
    std::uint64_t bits = 0;
    T real{};
    if (in.head(Kind::real, bits) && narrow(std::bit_cast<double>(bits), real)) return real;
  } else if constexpr (ByteString<T>) {
    if (in.bytes(bytes)) return from_bytes<T>(bytes);
  } else if constexpr (TimeSpan<T>) {
    return read_time<T>(in, Kind::duration);
  } else if constexpr (WallTime<T>) {
    if (auto span = read_time<typename T::duration>(in, Kind::time)) return T{*span};
  } else if constexpr (std::same_as<T, std::chrono::year_month_day>) {
    if (auto day = read_item<std::chrono::sys_days>(in, depth)) return T{*day};
  } else if constexpr (is_a<T, std::optional>) {
    using Inner = T::value_type;
    if (in.next_is(Kind::null)) {
      if (in.head_is(Kind::null, 0)) return std::optional<T>{std::in_place};
    } else if (!is_a<Inner, std::optional> || in.head_is(Kind::some, 1)) {
      if (T inner = read_item<Inner>(in, depth)) {
        return std::optional<T>{std::in_place, std::move(inner)};
      }
    }
  } else if constexpr (is_a<T, std::vector>) {
    return read_list<typename T::value_type>(in, depth);
  } else if constexpr (HasFields<T>) {
    if (std::optional<T> record{T{}}; read_fields(in, *record, depth)) return record;
  } else if constexpr (TupleLike<T>) {
    T tuple{};
    bool intact = in.head_is(Kind::list, std::tuple_size_v<T>);
    for_each_part(tuple, [&](auto& part) { intact = intact && read_into(in, part, depth + 1); });
    if (intact) return tuple;
  }
  return std::nullopt;
}

/// Throws `InvalidArgument` past the limits of size and nesting.
template <Encodable T>
[[nodiscard]] std::string encode_value(const T& value) {
  std::string out;
  write_item(out, value, 0);
  if (out.size() > max_value_bytes) {
    throw InvalidArgument{"the value takes " + std::to_string(out.size()) +
                          " bytes; the limit is 64 MiB"};
  }
  return out;
}

template <class T>
struct Decoded {
  /// Empty if the bytes are damaged, or are not a `T`, or a user's codec refuses them or throws.
  std::optional<T> value;
  bool lacks_fields = false;  // They come from a build with fewer.
  bool has_codec_failed = false;
};

/// Fields that the bytes lack are those of `base`, or else have their defaults.
template <Encodable T>
[[nodiscard]] Decoded<T> decode_over(std::string_view bytes, std::optional<T>&& base = {}) {
  WireReader in{bytes};
  try {
    if constexpr (HasFields<T> && !HasCodec<T>) {
      if (!base) base.emplace();
      const bool is_read = read_fields(in, *base, 0) && in.remaining() == 0;
      if (is_read) return {std::move(base), in.lacks_fields};
    } else if (std::optional<T> value = read_item<T>(in, 0); value && in.remaining() == 0) {
      return {std::move(value), in.lacks_fields};
    }
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the result says so.
  }
  return {std::nullopt, false, in.has_codec_failed};
}

/// Empty unless the bytes are a whole `T`.
template <Encodable T>
[[nodiscard]] std::optional<T> decode_value(std::string_view bytes) {
  Decoded<T> decoded = decode_over<T>(bytes);
  if (decoded.lacks_fields) return std::nullopt;
  return std::move(decoded.value);
}

}  // namespace detail
}  // namespace cachewright
