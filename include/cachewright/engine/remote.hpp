#pragma once

#include <algorithm>
#include <memory>

#include "cachewright/engine/neighbours.hpp"
#include "cachewright/engine/notices.hpp"
#include "cachewright/engine/renewals.hpp"

namespace cachewright::detail {

/// All that a cache has only if it has a shared tier.
class Remote {
 public:
  [[gnu::cold]] Remote(const Settings& settings, const RowType& type, LocalState& local,
                       Trust& trust, Monitor& monitor)
      : link_{*settings.remote, monitor},
        notices_{settings, type, local, trust, link_, monitor},
        neighbours_{Neighbours::of(*settings.remote)},
        membership_{neighbours_->join(notices_)},
        subscription_{settings.remote->listen(
            notices_, std::min(settings.max_staleness / 4, Duration{250}))} {}

  [[nodiscard]] TierLink& link() noexcept { return link_; }
  [[nodiscard]] Renewals& renewals() noexcept { return renewals_; }
  [[nodiscard]] Notices& notices() noexcept { return notices_; }
  [[nodiscard]] Neighbours& neighbours() noexcept { return *neighbours_; }

  /// A new name for one write or load.
  [[nodiscard, gnu::noinline]] TierWriter new_writer() const { return {random_token(), &notices_}; }

 private:
  TierLink link_;
  Notices notices_;
  const std::shared_ptr<Neighbours> neighbours_;
  const std::shared_ptr<void> membership_;
  const std::shared_ptr<void> subscription_;
  Renewals renewals_{link_};
};

}  // namespace cachewright::detail
