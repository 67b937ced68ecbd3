#pragma once

#include <map>
#include <string>

#include "cachewright/cdc/binlog/cursor.hpp"
#include "cachewright/codec/text.hpp"

namespace cachewright::detail::cdc {

/// A set of MySQL's GTIDs, written as `uuid:1-5:7:tag:1-3,uuid:1`.
class GtidSet {
 public:
  /// A server's UUID as 16 bytes, and a tag or nothing.
  using Origin = std::pair<std::string, std::string>;

  GtidSet() = default;

  /// Throws `InvalidArgument` if `text` is malformed.
  explicit GtidSet(std::string_view text) {
    while (!text.empty()) {
      std::string_view parts = trimmed(take_until(text, ','));
      Origin origin{uuid_from(take_until(parts, ':')), ""};
      while (!parts.empty()) {
        std::string_view part = take_until(parts, ':');
        if (const auto first = parse_integer<std::uint64_t>(part.substr(0, part.find('-')))) {
          const auto last = parse_integer<std::uint64_t>(part.substr(part.find('-') + 1));
          require(last >= first, "a GTID interval is malformed");
          intervals_[origin][*first] = *last;
        } else {
          require(is_tag(part), "a GTID's tag is malformed");
          origin.second = part;
        }
      }
    }
  }

  /// Whether `text` is a valid tag. An invalid one could not be parsed back from `text()`.
  [[nodiscard]] static bool is_tag(std::string_view text) noexcept {
    constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyz_0123456789";
    return !text.empty() && text.size() <= 32 && text.front() > '9' &&
           text.find_first_not_of(allowed) == std::string_view::npos;
  }

  void add(const Origin& origin, std::uint64_t number) {
    auto& intervals = intervals_[origin];
    const auto next = intervals.upper_bound(number);
    auto own = next == intervals.begin() ? intervals.end() : std::prev(next);
    if (own == intervals.end() || (number > own->second && number - own->second > 1))
      own = intervals.emplace(number, 0).first;
    own->second = std::max(own->second, number);
    if (next != intervals.end() && next->first == own->second + 1) {
      own->second = next->second;
      intervals.erase(next);
    }
  }

  [[nodiscard]] std::string text() const {
    std::string out;
    for (const auto& [origin, intervals] : intervals_) {
      if (!out.empty()) out += ',';
      out += format_uuid(origin.first);
      if (!origin.second.empty()) out.append(":").append(origin.second);
      for (const auto& [first, last] : intervals) {
        out.append(":").append(std::to_string(first)).append("-").append(std::to_string(last));
      }
    }
    return out;
  }

  /// As a replica sends it. Servers before 8.3 know only the form without tags.
  [[nodiscard]] std::string bytes() const {
    const bool has_tags = std::ranges::any_of(
        intervals_, [](const auto& each) { return !each.first.second.empty(); });
    const std::uint64_t count = intervals_.size();
    std::string out;
    append_little_endian(out, has_tags ? std::uint64_t{1} << 56 | count << 8 | 1 : count, 8);
    for (const auto& [origin, intervals] : intervals_) {
      out += origin.first;
      if (has_tags)
        out.append(1, static_cast<char>(origin.second.size() * 2)).append(origin.second);
      append_little_endian(out, intervals.size(), 8);
      for (const auto& [first, last] : intervals) {
        append_little_endian(out, first, 8);
        append_little_endian(out, last + 1, 8);
      }
    }
    return out;
  }

 private:
  static std::string uuid_from(std::string_view text) {
    std::string digits{text};
    std::erase(digits, '-');
    std::string bytes;
    for (std::size_t at = 0; digits.size() == 32 && at < 32; at += 2) {
      if (const auto byte = parse_integer<unsigned char>(digits.substr(at, 2), 16)) {
        bytes += static_cast<char>(*byte);
      }
    }
    require(bytes.size() == 16, "a GTID's UUID is malformed");
    return bytes;
  }

  std::map<Origin, std::map<std::uint64_t, std::uint64_t>> intervals_;  // First to last.
};

}  // namespace cachewright::detail::cdc
