#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "cachewright/policy/write.hpp"
#include "cachewright/write_behind/batch_writer.hpp"

namespace cachewright::detail {

/// A cache's side of flushing: its fences, and its journal's claim on the shared tier.
template <class EngineType>
class FlushedEngine final : public FlushedCache {
 public:
  /// Throws `InvalidArgument` if another journal has the keys.
  FlushedEngine(std::shared_ptr<EngineType> engine, ChangeLog& log)
      : engine_{std::move(engine)}, log_{log} {
    if (!engine_->remote) return;
    claim(true);
    claimer_.run_by(after(precise_now(), claim_period));
  }
  FlushedEngine(const FlushedEngine&) = delete;
  FlushedEngine& operator=(const FlushedEngine&) = delete;

  ~FlushedEngine() override {
    claimer_.cancel();
    if (engine_->remote && !is_ousted_ && log_.pending() == 0) {
      engine_->remote->attempt([&](SharedTier& tier) { tier.release(log_.claim()); });
    }
  }

  /// Whether another journal has taken the keys over.
  [[nodiscard]] bool is_ousted() const noexcept { return is_ousted_.load(); }

  void write(const Keys& keys, const std::function<void()>& change,
             const std::function<void()>& settle) override {
    if (engine_->remote) claim(false);
    Targets<Key> targets;
    targets.keys.reserve(keys.size());
    for (const std::string_view text : keys) {
      if (auto key = parse_key<Key>(text)) targets.keys.push_back(std::move(*key));
    }
    UnitOfWork::run([&](UnitOfWork& unit) {
      Write<EngineType>::in(unit, engine_).announce(targets);
      change();
    });
    targets = with_other_spellings(*engine_, std::move(targets));
    // Or a read could keep a pending value that the store has rejected or altered.
    const LocalFence fence{engine_->local, targets};
    settle();
  }

 private:
  using Key = typename EngineType::Key;

  static constexpr Duration claim_period{1000};

  /// Losing the keys is final: by the time they were free again, the rows here could be outdated.
  void claim(bool is_first) {
    TierClaim claim = log_.claim();
    claim.take_over = claim.take_over && is_first;
    std::optional<std::string> objection;
    if (is_ousted_) objection = "another journal has taken over";
    try {
      if (!objection)
        engine_->remote->call([&](SharedTier& tier) { objection = tier.claim(claim); });
    } catch (const Unavailable&) {
      if (!engine_->options.write_without_remote) throw;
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
      report_current_error(engine_->options.on_event);
    }
    return is_ousted_ ? end_of_time : after(precise_now(), claim_period);
  }

  const std::shared_ptr<EngineType> engine_;
  ChangeLog& log_;
  std::atomic<bool> is_ousted_{false};
  Job claimer_{Clock{nullptr}, [this] { return claim_again(); }};
};

}  // namespace cachewright::detail
