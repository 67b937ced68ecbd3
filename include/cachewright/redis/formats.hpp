#pragma once

// The bytes of an entry's body and of a notice. Other builds read them: change neither in place.

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cachewright/codec/key_text.hpp"
#include "cachewright/codec/stable_hash.hpp"
#include "cachewright/codec/text.hpp"
#include "cachewright/codec/wire.hpp"
#include "cachewright/ports/shared_tier.hpp"
#include "cachewright/runtime/random.hpp"

namespace cachewright::detail::redis {

/// The kind, generation and holder that the scripts put before a body.
inline constexpr std::size_t header_size = 1 + 2 * token_size;
inline constexpr std::size_t checksum_size = 8;

/// A body: a checksum, the time in milliseconds since 1970, a list of tags (each its token and then
/// its name), a boolean that says whether there is a row, and the row's bytes.
struct Body {
  [[nodiscard]] static std::array<char, checksum_size> checksum(std::string_view key,
                                                                std::string_view head,
                                                                std::string_view row) noexcept {
    std::uint64_t sum = stable_hash(row, stable_hash(head, stable_hash(key)));
    std::array<char, checksum_size> bytes{};
    for (char& byte : bytes) byte = static_cast<char>(std::exchange(sum, sum >> 8));
    return bytes;
  }

  /// `stamps` is the tags as `write_bytes` wrote them. Returns all that comes before the row.
  [[nodiscard]] static std::string head(const TierEntry& entry, std::string_view stamps) {
    std::string head;
    const auto now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
    write_head(head, Kind::natural, static_cast<std::uint64_t>(now.time_since_epoch().count()));
    write_head(head, Kind::list, entry.tags.size());
    head += stamps;
    write_head(head, Kind::boolean, entry.bytes ? 1 : 0);
    return head.insert(0, checksum(entry.key, head, entry.bytes.value_or("")).data(),
                       checksum_size);
  }

  /// Nothing if the bytes are damaged, or belong to another key.
  [[nodiscard]] static std::optional<Body> parse(std::string_view key, std::string_view bytes) {
    if (bytes.size() < checksum_size) return std::nullopt;
    const std::string_view content = bytes.substr(checksum_size);
    WireReader in{content};
    Body body;
    std::uint64_t number = 0;
    if (!in.head(Kind::natural, number)) return std::nullopt;
    body.stored_at += Duration{static_cast<Duration::rep>(number)};
    if (!in.head(Kind::list, number)) return std::nullopt;
    for (std::string_view stamp; number > 0; --number) {
      if (!in.bytes(stamp) || stamp.size() < token_size) return std::nullopt;
      body.stamps.push_back(stamp);
    }
    if (!in.head(Kind::boolean, number)) return std::nullopt;
    const std::size_t row_at = content.size() - in.remaining();
    const std::string_view row = content.substr(row_at);
    const auto sum = checksum(key, content.substr(0, row_at), row);
    if (!bytes.starts_with({sum.data(), sum.size()})) return std::nullopt;
    if (number != 0) body.row = row;
    return body;
  }

  std::chrono::sys_time<Duration> stored_at{};
  std::vector<std::string_view> stamps;
  std::optional<std::string_view> row;
};

/// A notice is lines of text, each a letter and a name: `k` a key, `t` a tag, `*` everything, and
/// first of all `o` the sender, who is spared its own notice.
[[nodiscard]] inline std::string write_notice(std::string_view origin, const TierTargets& targets) {
  std::string notice = 'o' + std::string{origin};
  if (targets.everything) return notice + "\n*";
  for (const std::string& key : targets.keys) notice.append("\nk").append(key);
  for (const std::string& tag : targets.tags) append_escaped(notice.append("\nt"), tag);
  return notice;
}

/// A line that this build does not know counts as "everything".
[[nodiscard]] inline TierTargets read_notice(std::string_view notice, std::string_view own_origin) {
  TierTargets targets;
  while (!notice.empty()) {
    const std::string_view line = take_until(notice, '\n');
    if (line.starts_with('o')) {
      if (line.substr(1) == own_origin) return {};
    } else if (line.starts_with('k')) {
      targets.keys.emplace_back(line.substr(1));
    } else if (auto tag = line.starts_with('t') ? unescape(line.substr(1)) : std::nullopt) {
      targets.tags.push_back(std::move(*tag));
    } else {
      targets.everything = true;
    }
  }
  return targets;
}

}  // namespace cachewright::detail::redis
