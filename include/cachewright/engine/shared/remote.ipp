#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "cachewright/engine/shared/notices.hpp"
#include "cachewright/engine/shared/tier_read.hpp"
#include "cachewright/engine/shared/tier_write.hpp"

namespace cachewright::detail {

class TierRemote final : public Remote {
 public:
  [[gnu::cold]] explicit TierRemote(const Parts& parts) : parts_{parts} {}
  [[gnu::cold]] ~TierRemote() override = default;

  [[gnu::cold]] std::unique_ptr<SharedRead> begin_read(Leader& leader) override {
    return std::unique_ptr<SharedRead>{
        new TierRead{leader, link_, renewals_, notices_, *neighbours_}};
  }

  [[gnu::cold]] std::unique_ptr<SharedWrite> begin_write() override {
    return std::unique_ptr<SharedWrite>{
        new TierWrite{parts_, link_, renewals_, *neighbours_, {random_token(), &notices_}}};
  }

  [[gnu::cold]] void settle(std::span<SharedWrite* const> writes) override {
    std::vector<TierRequest*> requests(writes.size());
    for (std::size_t at = 0; at < writes.size(); ++at)
      requests[at] = &static_cast<TierWrite*>(writes[at])->settling();
    link_.run_all(requests);
    link_.report_first_failure(requests);
    for (SharedWrite* write : writes) {
      if (write->is_settled()) static_cast<TierWrite*>(write)->tell_neighbours();
    }
  }

  [[gnu::cold]] void owe_clearing() noexcept override {
    std::unique_lock lock{mutex_};
    if (owed_clearings_++ == 0) unsettled_.emplace(*neighbours_, everything_);
    lock.unlock();
    neighbours_->tell(everything_, &notices_);
  }

  [[gnu::cold]] bool try_clear() noexcept override {
    const std::size_t owed = owed_clearings_.load();
    TierRequest request{TierRequest::Kind::settle, {}, &everything_, &clearer_};
    TierRequest* const only = &request;
    link_.run_all({&only, 1});
    if (!link_.has_succeeded(request)) return false;
    neighbours_->tell(everything_, &notices_);
    const std::scoped_lock lock{mutex_};
    owed_clearings_ -= owed;
    if (owed_clearings_ == 0) unsettled_.reset();
    return true;
  }

  [[gnu::cold]] void call(FunctionRef<void(SharedTier&)> use) override { link_.call(use); }

  [[gnu::cold]] void add_to(Stats& stats) const noexcept override {
    stats.is_remote_breaker_open = link_.is_breaker_open();
    stats.is_remote_full = link_.is_full();
  }

 private:
  const Parts& parts_;
  SharedTier& tier_ = *parts_.settings.remote;
  TierLink link_{tier_, parts_.monitor};
  Notices notices_{parts_, link_};
  const std::shared_ptr<Neighbours> neighbours_ = Neighbours::of(tier_);
  const std::shared_ptr<void> membership_ = neighbours_->join(notices_);
  const std::shared_ptr<void> subscription_ =
      tier_.listen(notices_, std::min(parts_.settings.max_staleness / 4, Duration{250}));
  Renewals renewals_{link_};
  const TierTargets everything_{.everything = true};
  const TierWriter clearer_{random_token(), &notices_};
  std::mutex mutex_;  // Guards changes to the next two.
  std::atomic<std::size_t> owed_clearings_{0};
  std::optional<Neighbours::Unsettled> unsettled_;
};

CACHEWRIGHT_INLINE Remote* make_remote(const Parts& parts) {
  return new TierRemote{parts};
}

}  // namespace cachewright::detail
