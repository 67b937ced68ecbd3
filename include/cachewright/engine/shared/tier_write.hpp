#pragma once

#include <memory>
#include <optional>

#include "cachewright/engine/parts.hpp"
#include "cachewright/engine/shared/neighbours.hpp"
#include "cachewright/engine/shared/renewals.hpp"

namespace cachewright::detail {

/// The shared tier's half of a write.
class TierWrite final : public SharedWrite {
 public:
  TierWrite(const Parts& parts, TierLink& link, Renewals& renewals, Neighbours& neighbours,
            TierWriter writer)
      : parts_{parts},
        link_{link},
        neighbours_{neighbours},
        duration_{after(fence_duration.count(), parts.settings.double_delete_delay)},
        hold_{renewals, Kind::fence, std::move(writer), duration_} {
    awaited_.request.writer = &hold_.writer();
  }
  [[gnu::cold]] ~TierWrite() override = default;

  [[gnu::cold]] Procedure add(Call& call, const Targets& targets, Fencing fencing) override {
    TierTargets named = name(targets);
    const bool is_sent = fencing != Fencing::none && !(named.keys.empty() && named.tags.empty());
    if (is_sent) {
      co_await send(call, Kind::fence, named, duration_);
      accept(fencing);
    }
    hold_.add(named, is_sent);
  }

  [[gnu::cold]] Procedure finish(Call& call, Duration delay, Fill& written,
                                 std::exception_ptr& failure) override {
    // A renewal that came after the write had ended would put its fence back.
    const std::shared_ptr<Latch> renewed = hold_.stop();
    if (renewed) co_await call.wait(*renewed, Deadline::max());
    const TierTargets& targets = hold_.targets();
    if (targets.empty()) co_return;
    const bool is_delayed = delay > Duration{0};
    TierEntry entry;
    TierEntry* const only = &entry;
    awaited_.request.again = true;
    if (!is_delayed && describe(written, entry)) awaited_.request.entries = TierEntries{&only, 1};
    co_await send(call, is_delayed ? Kind::fence : Kind::settle, targets, delay);
    if (is_delayed && targets.everything && !awaited_.request.failure)
      co_await send(call, Kind::settle, everything_, delay);
    if (entry.state != TierEntry::State::present) written.node = OwnedNode{};
    failure = awaited_.request.failure;
  }

  [[gnu::cold]] void postpone(bool has_failed) override {
    static_cast<void>(hold_.stop());
    awaited_.request = {Kind::settle, {}, &hold_.targets(), &hold_.writer()};
    if (!has_failed || hold_.targets().empty()) return;
    unsettled_.emplace(neighbours_, hold_.targets());
    neighbours_.tell(hold_.targets(), hold_.writer().cache);
  }

  /// What settles it, once it is postponed.
  [[nodiscard]] TierRequest& settling() noexcept { return awaited_.request; }

  [[nodiscard]] bool is_settled() const noexcept override { return !awaited_.request.failure; }

  /// After it is settled, and before it is destroyed.
  void tell_neighbours() noexcept {
    if (unsettled_) neighbours_.tell(hold_.targets(), hold_.writer().cache);
  }

 private:
  using Kind = TierRequest::Kind;

  [[nodiscard, gnu::noinline]] TierTargets name(const Targets& targets) const {
    TierTargets named{{}, {targets.tags.begin(), targets.tags.end()}, targets.everything};
    for (const AnyKey& key : targets.keys) named.keys.push_back(parts_.type.text_of(key));
    return named;
  }

  [[gnu::noinline]] Call::Wait send(Call& call, Kind kind, const TierTargets& targets,
                                    Duration duration) noexcept {
    TierRequest& request = awaited_.request;
    request.kind = kind;
    request.targets = &targets;
    request.duration = duration;
    request.failure = nullptr;
    return link_.send(call, awaited_);
  }

  [[gnu::noinline]] void accept(Fencing fencing) const {
    if (awaited_.request.failure && fencing == Fencing::must)
      throw WriteError{Outcome::not_applied, message_of(awaited_.request.failure)};
    link_.has_succeeded(awaited_.request);
  }

  /// If that fails, the row is written all the same, and only goes uncached.
  [[gnu::noinline]] bool describe(const Fill& written, TierEntry& entry) const noexcept try {
    if (!written.node) return false;
    entry.key = hold_.targets().keys.front();
    parts_.rules.describe(written, entry);
    return true;
  } catch (...) {
    report_current_error(parts_.monitor.problems());
    return false;
  }

  const Parts& parts_;
  TierLink& link_;
  Neighbours& neighbours_;
  const Duration duration_;
  const TierTargets everything_{.everything = true};
  Renewals::Hold hold_;
  AwaitedRequest awaited_;
  std::optional<Neighbours::Unsettled> unsettled_;
};

}  // namespace cachewright::detail
