#pragma once

#include "cachewright/cdc.hpp"
#include "cachewright/testing.hpp"
#include "support/mysql_fixture.hpp"

namespace support {

/// A shared tier that only notes what a consumer invalidates, and the consumer's warnings.
class Recorder : public cw::testing::MemoryTier {
 public:
  /// Keys as they are, tags after `#`, and `*` for a clearing, since the last call.
  std::set<std::string> take() {
    const std::scoped_lock lock{mutex_};
    return std::exchange(seen_, {});
  }

  bool has(const std::string& name) {
    const std::scoped_lock lock{mutex_};
    return seen_.contains(name);
  }

  void settle(const cw::TierTargets& targets, const cw::TierWriter&, cw::TierEntry*) override {
    if (is_down) throw cw::Unavailable{"down"};
    const std::scoped_lock lock{mutex_};
    if (targets.everything) seen_.insert("*");
    seen_.insert(targets.keys.begin(), targets.keys.end());
    for (const std::string& tag : targets.tags) {
      if (tag.front() != '\0') seen_.insert('#' + tag);
    }
  }

  std::atomic<bool> is_down{false};

 private:
  std::mutex mutex_;
  std::set<std::string> seen_;
};

using Seen = std::set<std::string>;

/// Collects what a hook hears.
class Log {
 public:
  [[nodiscard]] cw::EventHook hook() {
    return [this](const cw::Event& event) {
      const std::scoped_lock lock{mutex_};
      text_.append(event.message) += '\n';
    };
  }

  [[nodiscard]] std::string text() {
    const std::scoped_lock lock{mutex_};
    return text_;
  }

 private:
  std::mutex mutex_;
  std::string text_;
};

}  // namespace support
