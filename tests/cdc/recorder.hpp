#pragma once

#include "cachewright/cdc.hpp"
#include "support/mysql_fixture.hpp"

namespace support {

/// A shared tier that only notes what a consumer invalidates, and the consumer's warnings.
class Recorder : public cw::SharedTier {
 public:
  /// Keys as they are, tags after `#`, and `*` for a clearing, since the last call.
  std::set<std::string> take() {
    const std::lock_guard lock{mutex_};
    return std::exchange(seen_, {});
  }

  bool has(const std::string& name) {
    const std::lock_guard lock{mutex_};
    return seen_.contains(name);
  }

  void settle(const cw::TierTargets& targets, const cw::TierWriter&, cw::TierEntry*) override {
    if (is_down) throw cw::Unavailable{"down"};
    const std::lock_guard lock{mutex_};
    if (targets.everything) seen_.insert("*");
    seen_.insert(targets.keys.begin(), targets.keys.end());
    for (const std::string& tag : targets.tags) {
      if (tag.front() != '\0') seen_.insert('#' + tag);
    }
  }

  std::atomic<bool> is_down{false};

 private:
  void read(cw::TierEntries, bool) override {}
  void lease(cw::TierEntries, const std::string&, cw::Duration, bool) override {}
  void extend(std::span<const std::string>, const std::string&, cw::Duration) override {}
  void fill(cw::TierEntries, const std::string&) override {}
  void fence(const cw::TierTargets&, const cw::TierWriter&, cw::Duration, bool) override {}
  cw::Duration begin_filter(cw::FilterShape, const std::string&) override { return {}; }
  bool fill_filter(std::span<const std::string>, const std::string&, bool) override {
    return false;
  }
  std::optional<std::string> claim(const cw::TierClaim&) override { return {}; }
  void release(const cw::TierClaim&) override {}
void inspect(cw::TierEntry&) override {}
  std::shared_ptr<void> listen(cw::TierListener&, cw::Duration) override { return {}; }

  std::mutex mutex_;
  std::set<std::string> seen_;
};

using Seen = std::set<std::string>;

/// Collects what a hook hears.
class Log {
 public:
  [[nodiscard]] cw::EventHook hook() {
    return [this](const cw::Event& event) {
      const std::lock_guard lock{mutex_};
      text_.append(event.message) += '\n';
    };
  }

  [[nodiscard]] std::string text() {
    const std::lock_guard lock{mutex_};
    return text_;
  }

 private:
  std::mutex mutex_;
  std::string text_;
};

}  // namespace support
