#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cachewright/codec/key_text.hpp"
#include "cachewright/core/shared_tier.hpp"

namespace cachewright {

/// What one tier has for a key.
struct Holding {
  enum class Content : std::uint8_t { nothing, value, absence };

  Content content = Content::nothing;
  Duration age{0};          ///< Since it was loaded or written; in-process, to 100 ms.
  Duration ttl{0};          ///< What is left.
  bool is_loading = false;  ///< A load is under way; in a shared tier, it holds the lease.
  bool is_writing = false;  ///< A write's fence or intent stands, so nothing is cached.
  std::vector<std::string> tags{};

  /// For example "a value, 12.3 s old, 287.0 s left".
  [[nodiscard]] std::string text() const {
    const auto seconds = [](Duration span) {
      return std::to_string(span.count() / 1000) + '.' + std::to_string(span.count() % 1000 / 100) +
             " s";
    };
    std::string out = content == Content::value     ? "a value"
                      : content == Content::absence ? "\"no such row\""
                                                    : "nothing";
    if (content != Content::nothing) {
      out += ", " + seconds(age) + " old, ";
      out += ttl.count() > detail::end_of_time / 2 ? "no expiry" : seconds(ttl) + " left";
    }
    if (is_loading) out += "; being loaded";
    if (is_writing) out += "; being written";
    for (const std::string& tag : tags) {
      if (tag.starts_with('\0')) {
        out += "; has other spellings";
      } else {
        detail::append_escaped(out += "; tag ", tag);
      }
    }
    return out;
  }
};

/// Where a key stands. Each part is read at a moment of its own.
struct Explanation {
  Holding local{};
  bool is_local_bypassed = false;  ///< Other processes' invalidations cannot be heard.
  std::optional<Holding> remote{};
  bool is_pending = false;  ///< A journal holds a change that the store lacks.

  /// A line for each tier.
  [[nodiscard]] std::string text() const {
    std::string out = "in-process: " + local.text() + (is_local_bypassed ? "; bypassed\n" : "\n");
    if (remote) out += "shared tier: " + remote->text() + '\n';
    if (is_pending) out += "journal: a change that the store lacks\n";
    return out;
  }
};

/// What a shared tier has for a key's text. Changes nothing, and throws if the tier fails.
[[nodiscard]] inline Holding inspect(SharedTier& tier, std::string key) {
  using State = TierEntry::State;
  TierEntry entry{std::move(key)};
  tier.inspect(entry);
  if (entry.state != State::present)
    return {.is_loading = entry.state == State::loading,
            .is_writing = entry.state == State::writing};
  return {.content = entry.bytes ? Holding::Content::value : Holding::Content::absence,
          .age = entry.age,
          .ttl = entry.ttl,
          .tags = entry.tags};
}

}  // namespace cachewright
