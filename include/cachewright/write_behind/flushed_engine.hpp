#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cachewright/engine/engine.hpp"
#include "cachewright/engine/parts.hpp"
#include "cachewright/write_behind/batch_writer.hpp"

namespace cachewright::detail {

/// A cache's side of flushing: its fences, and its journal's claim on the shared tier.
class FlushedEngine final : public FlushedCache {
 public:
  /// Throws `InvalidArgument` if another journal has the keys.
  FlushedEngine(Engine& engine, ChangeLog& log) : engine_{engine}, log_{log} {
    if (parts_.remote == nullptr) return;
    claim(true);
    claimer_.emplace(Clock{nullptr}, Work::upkeep, [this] { return claim_again(); });
    claimer_->run_by(after(precise_now(), claim_period));
  }
  FlushedEngine(const FlushedEngine&) = delete;
  FlushedEngine& operator=(const FlushedEngine&) = delete;

  ~FlushedEngine() override {
    claimer_.reset();
    if (parts_.remote == nullptr || is_ousted_ || log_.pending() > 0) return;
    try {
      parts_.remote->call([&](SharedTier& tier) { tier.release(log_.claim()); });
    } catch (...) {
      report_current_error(parts_.monitor.problems());
    }
  }

  /// Whether another journal has taken the keys over.
  [[nodiscard]] bool is_ousted() const noexcept { return is_ousted_.load(); }

  void write(const Keys& texts, const std::function<void()>& change,
             const std::function<void()>& settle) override {
    if (parts_.remote != nullptr) claim(false);
    std::vector<OwnedKey> owned;
    std::vector<AnyKey> keys;
    for (const std::string_view text : texts) {
      if (OwnedKey key = parts_.type.parse(text))
        keys.push_back(owned.emplace_back(std::move(key)).get());
    }
    UnitOfWork::run([&](UnitOfWork& unit) {
      Call call{parts_.settings.timeout};
      engine_.add_to_write(call, unit, {keys}, When::before_change).check();
      change();
    });
    std::vector<std::string> spellings;
    for (const AnyKey& key : keys) parts_.rules.add_spelling_tag(key, spellings);
    // Or a read could keep a pending value that the store has rejected or altered.
    const Fence fence{parts_.local, {keys, spellings}};
    settle();
  }

  void note_rules(const WriteRules& rules) override {
    auto copy = std::make_shared<const WriteRules>(rules);
    const std::scoped_lock lock{mutex_};
    rules_.swap(copy);
  }

  /// As they last were.
  [[nodiscard]] std::shared_ptr<const WriteRules> rules() const {
    const std::scoped_lock lock{mutex_};
    return rules_;
  }

 private:
  static constexpr Duration claim_period{1000};

  /// Losing the keys is final: by the time they were free again, the rows here could be outdated.
  void claim(bool is_first) {
    TierClaim claim = log_.claim();
    claim.take_over = claim.take_over && is_first;
    std::optional<std::string> objection;
    if (is_ousted_) objection = "another journal has taken over";
    try {
      if (!objection) parts_.remote->call([&](SharedTier& tier) { objection = tier.claim(claim); });
    } catch (const Unavailable&) {
      if (!parts_.settings.write_without_remote) throw;
    }
    if (!objection) return;
    is_ousted_ = true;
    throw InvalidArgument{"the journal cannot have its keys: " + *objection +
                          ". Drain the owner, or set take_over to abandon what it holds"};
  }

  /// The shared tier can lose the claim, and another journal can take over.
  Instant claim_again() noexcept {
    try {
      claim(false);
    } catch (...) {
      report_current_error(parts_.monitor.problems());
    }
    return is_ousted_ ? end_of_time : after(precise_now(), claim_period);
  }

  Engine& engine_;
  const Parts& parts_ = engine_.parts();
  ChangeLog& log_;
  std::atomic<bool> is_ousted_{false};
  mutable std::mutex mutex_;
  std::shared_ptr<const WriteRules> rules_ =
      std::make_shared<WriteRules>();  // Guarded by `mutex_`.
  std::optional<Job> claimer_;
};

}  // namespace cachewright::detail
