#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "cachewright/core/scoped.hpp"
#include "cachewright/engine/shared/tier_link.hpp"

namespace cachewright::detail {

/// Keeps a cache's leases and fences in the shared tier alive, on an upkeep thread. All that are
/// due go out together. Thread-safe.
class Renewals {
 public:
  /// The leases of one load, or the fences of one write. Once started, they are renewed until
  /// `stop`, or for as long as it lives.
  class Hold : public Listed<Hold> {
   public:
    Hold(Renewals& renewals, TierRequest::Kind kind, TierWriter writer, Duration duration)
        : renewals_{renewals}, kind_{kind}, writer_{std::move(writer)}, duration_{duration} {}
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    [[gnu::noinline]] ~Hold() { static_cast<void>(stop()); }

    [[nodiscard]] const TierWriter& writer() const noexcept { return writer_; }
    [[nodiscard]] const TierTargets& targets() const noexcept { return targets_; }

    void add(TierTargets& more, bool starts) { renewals_.add(*this, more, starts); }

    /// Returns what opens once no renewal is on its way, or null if none was ever sent.
    [[nodiscard]] std::shared_ptr<Latch> stop() noexcept { return renewals_.stop(*this); }

   private:
    friend Renewals;

    Renewals& renewals_;
    const TierRequest::Kind kind_;
    const TierWriter writer_;
    const Duration duration_;
    // Changed under the mutex.
    TierTargets targets_;
    bool is_started_ = false;
    Instant renewed_at_ = 0;
    std::shared_ptr<Latch> last_round_;
  };

  [[gnu::cold]] explicit Renewals(TierLink& link) : link_{link} {}

 private:
  static constexpr Duration period{500};

  struct Renewal {
    TierTargets targets;
    TierWriter writer;
    TierRequest request;
  };

  [[gnu::noinline]] static void append(std::vector<std::string>& to,
                                       std::vector<std::string>& from) {
    if (to.empty()) return to.swap(from);
    for (std::string& name : from) to.push_back(std::move(name));
  }

  [[gnu::noinline]] void add(Hold& hold, TierTargets& more, bool starts) {
    const std::scoped_lock lock{mutex_};
    append(hold.targets_.keys, more.keys);
    append(hold.targets_.tags, more.tags);
    hold.targets_.everything = hold.targets_.everything || more.everything;
    if (!starts || std::exchange(hold.is_started_, true)) return;
    holds_.push_back(hold);
    hold.renewed_at_ = precise_now();
    if (!std::exchange(is_scheduled_, true)) job_.run_by(after(hold.renewed_at_, period));
  }

  [[gnu::noinline]] std::shared_ptr<Latch> stop(Hold& hold) noexcept {
    if (!hold.is_started_) return nullptr;
    const std::scoped_lock lock{mutex_};
    holds_.remove(hold);
    hold.is_started_ = false;
    return std::move(hold.last_round_);
  }

  /// A large transaction's are costly to renew, so those wait for up to a sixth of their duration.
  [[nodiscard]] static bool is_due(const Hold& hold, Instant now) noexcept {
    const auto size =
        static_cast<Duration::rep>(hold.targets_.keys.size() + hold.targets_.tags.size());
    return now >=
           after(hold.renewed_at_, std::min(period / 2 + Duration{size / 10}, hold.duration_ / 6));
  }

  [[gnu::cold]] Instant renew() {
    const Instant now = precise_now();
    const auto round = std::make_shared<Latch>();
    const OnExit opening{[&] { round->open(); }};
    std::unique_lock lock{mutex_};
    is_scheduled_ = !holds_.empty();
    if (!is_scheduled_) return end_of_time;
    std::vector<Renewal> renewals(holds_.size());
    std::vector<TierRequest*> requests;
    for (Hold* hold = holds_.first(); hold != nullptr; hold = holds_.after(*hold)) {
      if (!is_due(*hold, now)) continue;
      Renewal& own = renewals[requests.size()];
      own.targets = TierTargets{hold->targets_};
      own.writer = hold->writer_;
      own.request = {hold->kind_, {}, &own.targets, &own.writer, hold->duration_};
      own.request.again = true;
      requests.push_back(&own.request);
      hold->renewed_at_ = now;
      hold->last_round_ = round;
    }
    lock.unlock();
    if (!requests.empty()) link_.run_all(requests);
    link_.report_first_failure(requests);
    return after(now, period);
  }

  TierLink& link_;
  std::mutex mutex_;  // Guards the next two.
  LinkedList<Hold> holds_;
  bool is_scheduled_ = false;
  Job job_{Clock{nullptr}, Work::upkeep, [this] { return renew(); }};
};

}  // namespace cachewright::detail
