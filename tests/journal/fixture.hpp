#pragma once

#include "cachewright/journal.hpp"
#include "support/fixtures.hpp"

namespace support {

/// A journal's path, in a directory of its own, and a store with neither batches nor transactions.
class WithJournal : public testing::Test {
 protected:
  using Files = std::map<std::string, std::string>;

  [[nodiscard]] Behind open(cw::FlushOptions flushing = {}, const cw::JournalOptions& journal = {},
                            cw::Duration timeout = 1min) {
    return {std::ref(store),
            cw::Journal{path, journal},
            {.capacity = 4, .timeout = timeout, .on_event = hook(), .clock = &clock},
            std::move(flushing)};
  }

  /// It flushes only when it is asked to.
  [[nodiscard]] Behind open_idle(const cw::JournalOptions& journal = {},
                                 cw::Duration timeout = 1s) {
    return open(idle, journal, timeout);
  }

  cw::EventHook hook() {
    return [this](const cw::Event& event) {
      const std::scoped_lock lock{mutex_};
      if (!event.message.empty()) log_.append(event.message) += '\n';
    };
  }

  /// The warnings and errors since the last call.
  std::string take_log() {
    const std::scoped_lock lock{mutex_};
    return std::exchange(log_, {});
  }

  void take_store_down() {
    store.before_save = [this](int, const std::string&) {
      ++attempts;
      throw std::runtime_error{"down"};
    };
  }

  template <class Failure = cw::Rejected>
  void fail_on(const std::string& bad, const Failure& failure = cw::Rejected{"no\ngood"}) {
    store.before_save = [bad, failure](int, const std::string& value) {
      if (value == bad) throw failure;
    };
  }

  std::string tool(const std::string& action, const std::string& option = "") const {
    std::vector<std::string> command{TOOL, "journal", action, path};
    if (!option.empty()) command.push_back(option);
    const TempDir elsewhere;
    Process{command, elsewhere / "output"}.wait();
    return read_file(elsewhere / "output");
  }

  /// By name. While a cache is open, they are what a kill would leave.
  [[nodiscard]] Files files() const {
    Files all;
    for (const auto& entry : std::filesystem::directory_iterator{path.parent_path()})
      all[entry.path().filename()] = read_file(entry.path());
    return all;
  }

  void restore(const Files& all) const {
    for (const auto& [name, bytes] : files()) std::filesystem::remove(directory / name);
    for (const auto& [name, bytes] : all)
      std::ofstream{directory / name, std::ios::binary} << bytes;
  }

  const cw::FlushOptions idle{
      .batch_size = 100'000, .max_delay = cw::never, .shutdown_timeout = 0s};
  TempDir directory;
  std::filesystem::path path = directory / "journal";
  cw::ManualClock clock;
  MemoryStore store;
  int attempts = 0;

 private:
  std::mutex mutex_;
  std::string log_;
};

}  // namespace support
