#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "cachewright/core/scoped.hpp"
#include "cachewright/engine/context.hpp"
#include "cachewright/engine/parts.hpp"

namespace cachewright::detail {

/// Which of a read's steps a call takes. A key that needs another is left without a result.
enum class ReadStep : std::uint8_t {
  all,
  look_up,  // In the two tiers.
  load,     // And wait for no other caller's load.
  follow,   // One load of another caller.
};

struct ReadMode {
  bool is_fresh = false;    // The in-process tier may not answer.
  bool is_refresh = false;  // Reloads what is about to expire, and waits for nobody.
  bool is_alone = false;    // Asks the store, and neither shares nor caches the answer.
  ReadStep step = ReadStep::all;
  std::optional<double> jitter{};
};

inline constexpr ReadMode plain_read{};
inline constexpr ReadMode fresh_read{.is_fresh = true};

/// What one read does for the keys whose loads it leads: it takes a permit, calls the loader, and
/// publishes the rows. A loader or a hook may read caches, so these form a chain.
class Leader {
 public:
  /// `now` is when the call began. `mode` must outlive it.
  Leader(const Parts& parts, Source& source, const ReadMode& mode, Call& call, Context context,
         Instant now) noexcept
      : parts_{parts}, source_{source}, mode_{mode}, call_{call}, context_{context}, now_{now} {}

  [[nodiscard]] const Parts& parts() const noexcept { return parts_; }
  [[nodiscard]] Call& call() const noexcept { return call_; }
  [[nodiscard]] const ReadMode& mode() const noexcept { return mode_; }
  [[nodiscard]] bool is_nested() const noexcept { return context_.enclosing != nullptr; }
  [[nodiscard]] bool is_in_unit() const noexcept { return context_.unit != nullptr; }

  /// The time as of the last load or wait.
  [[nodiscard]] Instant now() const noexcept { return now_; }
  void look_at_clock() noexcept { now_ = parts_.local.clock().now(); }

  /// The first of the chain, which stands for its caller.
  [[nodiscard]] const Leader* outermost() const noexcept {
    const Leader* leader = this;
    while (leader->is_nested()) leader = leader->context_.enclosing;
    return leader;
  }

  /// The outermost of the chain that is inside its loader, or null. Nested loads run on its permit.
  [[nodiscard]] static Leader* outermost_loading(Leader* innermost) noexcept {
    Leader* found = nullptr;
    for (Leader* each = innermost; each != nullptr; each = each->context_.enclosing)
      found = each->loading_.empty() ? found : each;
    return found;
  }

  [[gnu::noinline]] void refuse_cycles(Misses misses) const {
    for (Leader* outer = context_.enclosing; outer != nullptr; outer = outer->context_.enclosing) {
      if (&outer->parts_ != &parts_) continue;
      for (const Miss* loaded : outer->loading_.empty() ? outer->reported_ : outer->loading_) {
        for (const Miss* miss : misses) {
          if (parts_.settings.key_type->are_equal(loaded->key, miss->key))
            throw LoadCycle{"a loader needs the key that it is loading"};
        }
      }
    }
  }

  /// Once for each claim, before its load begins.
  void depend_on_tags(Miss& miss) const {
    if (parts_.rules.has_tags() && miss.role == Role::leader && !miss.has_tags) find_tags(miss);
  }

  /// A loader that blocks needs one of the call's threads.
  [[nodiscard]] bool try_take_thread() noexcept { return is_async_ || call_.try_take_thread(); }
  Procedure take_thread() { return is_async_ ? Procedure{} : call_.take_thread(); }

  /// Whether it may load now. A transaction needs no permit: it holds a connection that the holders
  /// of permits may be waiting for.
  [[nodiscard]] bool try_take_permit() noexcept {
    return is_in_unit() || outermost_loading(context_.enclosing) != nullptr || permit_.try_take();
  }

  /// Gives up after `patience`, or else throws `Overloaded` at the call's deadline.
  Procedure wait_for_permit(Duration patience = never) {
    const Deadline until = std::min(deadline_in(patience), call_.deadline());
    co_await permit_.wait(call_, until);
    if (until == call_.deadline()) permit_.require_held();
  }

  /// Waits for another caller, without the permit or the thread that the other may need.
  Procedure wait(Latch& latch, Deadline until) {
    Leader* lender = outermost_loading(context_.enclosing);
    Permit* lent = lender != nullptr && lender->permit_.is_held() ? &lender->permit_ : nullptr;
    if (lent != nullptr) lent->give_back();
    permit_.give_back();
    call_.leave_thread();
    co_await call_.wait(latch, until);
    look_at_clock();
    if (lent == nullptr || lent->try_take()) co_return;
    co_await lent->wait(call_, call_.deadline());
    lent->require_held();
  }

  /// One call of the loader, on the permit, which it then gives back. Makes the rows ready to
  /// store.
  Procedure load(Misses misses) {
    if (misses.empty()) return {};
    if (is_async_) return await_load(misses);
    Query query{*this, misses};
    try {
      query.make().check();
    } catch (...) {
      query.fail();
    }
    query.end();
    return {};
  }

  /// Answers the miss from the journal, if that has a change for it.
  [[gnu::noinline]] void take_pending(Miss& miss) {
    depend_on_tags(miss);  // First, so that a put under another spelling cannot slip in between.
    if (!source_.load_pending(miss)) return;
    prepare(miss);
    publish(miss);
  }

  [[gnu::noinline]] void publish_as_filtered(Miss& miss) {
    parts_.monitor.add(Tally::filtered);
    prepare(miss);
    publish(miss);
  }

  /// Answers the miss and its followers with its row, and caches that if it may.
  [[gnu::noinline]] void publish(Miss& miss) noexcept {
    miss.result = miss.node.share();
    if (std::exchange(miss.role, Role::done) != Role::leader) return;
    parts_.local.end_claim(miss, now_, &leftovers_);
    if (!miss.shared) return;
    miss.shared->value = miss.result;
    miss.shared->good_below = miss.ticket;
    miss.shared->ended.open();
  }

  /// Hands the loads to their followers, or `error` if it is their key's.
  [[gnu::noinline]] void abandon(Misses leaders, Role next_role,
                                 const std::exception_ptr& error = {}) noexcept {
    for (Miss* miss : leaders) {
      parts_.local.end_claim(*miss, now_, nullptr);
      miss->role = next_role;
      miss->has_tags = false;
      miss->tags.clear();
      miss->conditions.clear();
      const std::shared_ptr<SharedLoad> shared = std::move(miss->shared);
      if (!shared) continue;
      if (miss == failed_) {
        shared->error = error;
        shared->good_below = every_follower;
      }
      shared->was_looked_up = miss->is_looked_up;
      shared->ended.open();
    }
  }

  /// When it holds no claim: lets go of the rest, and runs the hooks, which may read any key.
  void rest() noexcept {
    permit_.give_back();
    tell_of_load();
    leftovers_.values.dispose();
    leftovers_.absences.dispose();
  }

 private:
  [[gnu::noinline]] void find_tags(Miss& miss) const {
    miss.has_tags = true;
    miss.tags = parts_.rules.tags_of(miss.key);
    if (!miss.tags.empty()) parts_.local.depend(miss, parts_.local.tags().depend_on(miss.tags, 0));
  }

  [[gnu::noinline]] void prepare(Miss& miss) const {
    if (miss.role == Role::leader)
      parts_.rules.prepare(miss, now_, mode_.jitter.value_or(parts_.settings.ttl_jitter));
  }

  /// One call of the loader, with its bookkeeping.
  class Query {
   public:
    Query(Leader& leader, Misses misses)
        : leader_{leader},
          misses_{misses},
          loading_{leader.loading_, misses},
          attempt_{leader.parts_.store_breaker} {
      leader_.call_.require_not_stopped();
      Monitor& monitor = leader_.parts_.monitor;
      monitor.add(Tally::query);
      monitor.add(Tally::load, misses_.size());
      leader_.tell_of_load();
      leader_.span_.emplace(monitor, Event::Kind::load);
      leader_.reported_ = misses_;
    }

    Procedure make() {
      const Waiting waiting{leader_.call_, leader_.parts_.reply_limits};
      if (misses_.size() == 1) return leader_.source_.load(waiting, {&only_, 1});
      rows_ = std::vector<Row*>(misses_.begin(), misses_.end());
      return leader_.source_.load(waiting, rows_);
    }

    /// While handling the loader's exception, which it throws on.
    [[noreturn, gnu::cold]] void fail() {
      leader_.span_->end(misses_.size(), std::current_exception());
      leader_.parts_.monitor.add(Tally::load_error);
      // A batch's error may belong to another key, so its followers try for themselves.
      if (misses_.size() == 1) leader_.failed_ = misses_.front();
      attempt_.fail();
    }

    void end() {
      leader_.span_->end(misses_.size(), nullptr);
      leader_.permit_.give_back();
      leader_.look_at_clock();
      for (Miss* miss : misses_) leader_.prepare(*miss);
    }

   private:
    Leader& leader_;
    const Misses misses_;
    const Scoped<Misses> loading_;
    Breaker::Attempt attempt_;
    Row* const only_ = misses_.front();
    std::vector<Row*> rows_;
  };

  [[gnu::cold]] Procedure await_load(Misses misses) {
    Query query{*this, misses};
    try {
      co_await query.make();
    } catch (...) {
      query.fail();
    }
    query.end();
  }

  /// The hook hears of a load only once its followers have their rows.
  void tell_of_load() noexcept {
    span_.reset();
    reported_ = {};
  }

  const Parts& parts_;
  Source& source_;
  const bool is_async_ = source_.is_async();
  const ReadMode& mode_;
  Call& call_;
  const Context context_;
  Instant now_;
  Misses loading_;
  std::optional<Monitor::Span> span_;  // Of the last load.
  Misses reported_;  // Its keys. A hook that loaded one of them again would never return.
  const Miss* failed_ = nullptr;
  Permit permit_{parts_.permits};
  LocalState::Leftovers leftovers_ = parts_.local.leftovers();
};

}  // namespace cachewright::detail
