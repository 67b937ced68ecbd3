#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cachewright/codec/key_text.hpp"
#include "cachewright/engine/settings.hpp"
#include "cachewright/runtime/random.hpp"

namespace cachewright::detail {

/// A value, or an absence if there is no node, with all that user code has to say about it.
struct Fill : Row {
  std::size_t weight = 1;
  Duration ttl{0};
  Instant start = 0;  // When the TTL began.
  Duration age{0};    // At that time.
};

/// What the options say about a cache's rows. It runs user code: hold no lock.
class RowRules {
 public:
  /// `source` is null where callers bring the loader.
  RowRules(const Settings& settings, const RowType& type, Source* source) noexcept
      : settings_{settings},
        type_{type},
        source_{source},
        has_spellings_{settings.has_identity || (source != nullptr && source->has_identity())} {}

  [[nodiscard]] bool has_spellings() const noexcept { return has_spellings_; }
  [[nodiscard]] bool has_tags() const noexcept { return has_spellings_ || settings_.has_tags_for; }

  /// The tag that all spellings of a key share, where the store calls different keys equal.
  [[gnu::noinline]] void add_spelling_tag(const AnyKey& key, std::vector<std::string>& tags) const {
    if (!has_spellings_) return;
    const auto identity = settings_.has_identity ? type_.identity(key) : source_->identity(key);
    if (identity) tags.push_back(spelling_tag(*identity));
  }

  [[nodiscard]] std::vector<std::string> tags_of(const AnyKey& key) const {
    std::vector<std::string> tags;
    if (settings_.has_tags_for) add_own_tags(key, tags);
    add_spelling_tag(key, tags);
    return tags;
  }

  void weigh(Fill& fill) const {
    if (fill.node && settings_.has_weigher) fill.weight = type_.weight_of(fill);
  }

  /// Also holds for a row that another process cached under other options.
  [[nodiscard]] Duration longest_ttl(const Fill& fill) const noexcept {
    if (!fill.node) return settings_.absent_ttl;
    return settings_.has_ttl_for ? never : settings_.ttl;
  }

  /// Gives a row that was loaded or written at `now` its weight and TTL.
  void prepare(Fill& fill, Instant now, double jitter) const {
    weigh(fill);
    fill.start = now;
    fill.ttl = longest_ttl(fill);
    if (fill.node && settings_.has_ttl_for) fill.ttl = std::max(type_.ttl_for(fill), Duration{0});
    if (fill.ttl.count() >= end_of_time) return;
    const auto most = static_cast<std::uint64_t>(static_cast<double>(fill.ttl.count()) * jitter);
    fill.ttl -= Duration{static_cast<Duration::rep>((random_word() >> 41) * most >> 23)};
  }

  /// Whether a value with this much of its life behind and before it is to be refreshed. One that
  /// `ttl_for` gives a short life would otherwise always be.
  [[nodiscard]] bool is_due(Duration age, Duration left) const noexcept {
    return left <= settings_.refresh_ahead && (!settings_.has_ttl_for || left <= age);
  }

  /// Puts the fill's bytes and TTL into `entry`.
  [[gnu::noinline]] void describe(const Fill& fill, TierEntry& entry) const {
    entry.bytes.reset();
    if (fill.node) {
      auto bytes = std::make_shared<const std::string>(type_.encode(*fill.node));
      entry.bytes = *bytes;
      entry.storage = std::move(bytes);
    }
    entry.ttl = fill.ttl;
  }

 private:
  [[gnu::noinline]] void add_own_tags(const AnyKey& key, std::vector<std::string>& tags) const {
    for (Tag& tag : type_.tags_for(key)) {
      check_key_size(tag.name, "a tag");
      tags.push_back(std::move(tag.name));
    }
  }

  const Settings& settings_;
  const RowType& type_;
  Source* const source_;
  const bool has_spellings_;
};

}  // namespace cachewright::detail
