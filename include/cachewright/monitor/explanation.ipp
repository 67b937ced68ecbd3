#pragma once

#include <string>

#include "cachewright/codec/key_text.hpp"
#include "cachewright/monitor/explanation.hpp"

namespace cachewright {

CACHEWRIGHT_INLINE std::string TierStatus::text() const {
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
    if (detail::is_spelling_tag(tag)) {
      out += "; has other spellings";
    } else {
      detail::append_escaped(out += "; tag ", tag);
    }
  }
  return out;
}

CACHEWRIGHT_INLINE std::string Explanation::text() const {
  std::string out = "in-process: " + local.text() + (is_local_bypassed ? "; bypassed\n" : "\n");
  if (remote) out += "shared tier: " + remote->text() + '\n';
  if (is_pending) out += "journal: a change that the store lacks\n";
  return out;
}

CACHEWRIGHT_INLINE TierStatus inspect(SharedTier& tier, std::string key) {
  using State = TierEntry::State;
  TierEntry entry{std::move(key)};
  tier.inspect(entry);
  if (entry.state != State::present)
    return {.is_loading = entry.state == State::loading,
            .is_writing = entry.state == State::writing};
  return {.content = entry.bytes ? TierStatus::Content::value : TierStatus::Content::absence,
          .age = entry.age,
          .ttl = entry.ttl,
          .tags = entry.tags};
}

}  // namespace cachewright
