#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "cachewright/redis/formats.hpp"

namespace cachewright::detail::redis {

/// The invalidations since shortly before the primaries were last confirmed, to replay on a new
/// one: the old one may have taken them after other processes had left it. Thread-safe.
class RecentWrites {
 public:
  /// Call it before the invalidation is sent, so that a replay cannot come in between.
  void add(const std::string& tier, const TierTargets& targets) {
    std::string notice = write_notice("-", targets);
    const Instant now = coarse_now();
    const std::scoped_lock lock{mutex_};
    const auto place = forgotten_.try_emplace(tier, -end_of_time).first;
    bytes_ += sizeof(Write) + notice.size();
    writes_.push_back({now, place, std::move(notice)});
    while (bytes_ > most_bytes) forget_oldest();
  }

  void confirm(Instant moment) {
    const std::scoped_lock lock{mutex_};
    horizon_ = moment - margin.count();
    while (!writes_.empty() && writes_.front().time < horizon_) forget_oldest();
  }

  /// By tier. One with more than could be kept is to be cleared.
  [[nodiscard]] std::map<std::string, TierTargets> all() const {
    std::map<std::string, std::string> notices;
    {
      const std::scoped_lock lock{mutex_};
      for (const auto& [tier, time] : forgotten_) {
        if (time >= horizon_) notices[tier] = "*\n";
      }
      for (const Write& write : writes_) {
        notices[write.tier->first].append(write.notice) += '\n';
      }
    }
    std::map<std::string, TierTargets> targets;
    for (const auto& [tier, notice] : notices) {
      TierTargets& own = targets[tier] = read_notice(notice, "");
      if (own.everything) own = {.everything = true};
      own.drop_repeats();
    }
    return targets;
  }

 private:
  using Tiers = std::map<std::string, Instant>;
  static constexpr std::size_t most_bytes = std::size_t{8} << 20;

  /// News of a failover takes a while to reach those who are asked.
  static constexpr Duration margin{15'000};

  struct Write {
    Instant time;
    Tiers::iterator tier;
    std::string notice;
  };

  void forget_oldest() {
    const Write& oldest = writes_.front();
    oldest.tier->second = oldest.time;
    bytes_ -= sizeof(Write) + oldest.notice.size();
    writes_.pop_front();
  }

  mutable std::mutex mutex_;  // Guards all below.
  Tiers forgotten_;           // The time of each tier's last write that is no longer here.
  std::deque<Write> writes_;
  std::size_t bytes_ = 0;
  Instant horizon_ = 0;
};

}  // namespace cachewright::detail::redis
