#pragma once

#include "cachewright/cdc/rabbitmq/channel.hpp"

namespace cachewright::detail::cdc {

/// Notices that messages which were waiting in a queue never came: they were purged, or expired, or
/// overflowed. That can be told only while the queue has one consumer.
class LossDetector {
 public:
  void note_delivery() noexcept {
    if (owed_ > 0) --owed_;
    was_quiet_ = false;
  }

  /// Call it once or twice a second. Returns true if messages were lost.
  bool note(RabbitMqChannel::Counts counts) noexcept {
    if (counts.consumers > 1) {
      *this = {};
      return false;
    }
    // A message that the broker has sent may still be on its way, so a loss is reported only after
    // two periods without a delivery.
    const bool is_quiet = counts.waiting == 0 && was_quiet_;
    const bool is_lost = is_quiet && was_empty_ && owed_ > 0;
    owed_ = is_lost ? 0 : std::max(owed_, counts.waiting);
    was_empty_ = is_quiet;
    was_quiet_ = true;
    return is_lost;
  }

 private:
  std::uint32_t owed_ = 0;
  bool was_quiet_ = false;  // Nothing has come since the last count.
  bool was_empty_ = false;  // Nor had it before that count, which found nothing waiting.
};

}  // namespace cachewright::detail::cdc
