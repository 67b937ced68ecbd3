#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <limits>

#include "common/ledger.hpp"
#include "operations/items.hpp"

namespace bench::operations {

/// How long a cache may take to follow what it was not told of: a write by plain SQL, or the loss
/// of writes in a failover. It usually takes milliseconds; the rest is for a busy machine.
inline constexpr std::chrono::seconds catch_up_bound{5};

/// What was written, shared by all processes, and which reads that allows.
///
/// Every attempt to change a key takes its next version, and none is ever used twice, not even
/// after a failover. An erase takes one too, though no row holds it.
///
/// A read may miss a newer write only in these cases:
///  - The write went through the cache in another process, the read is not `fresh`, and it began
///    within `staleness_bound`. This is the library's promise, and no operation suspends it.
///  - The cache that was read can learn of the write only from the CDC consumer, or the call that
///    made it threw, and the read began within `catch_up_bound`.
///  - The same, and the primary is being replaced, or was within `catch_up_bound`: the consumer
///    has no binlog to read meanwhile. So a lost row may be served for that long, and no longer.
class History {
 public:
  /// What had been acknowledged when a read began.
  struct Start {
    Ledger::Start through_cache;
    Ledger::Start any_way;
  };

  std::int64_t next_version(Key key) { return ++keys_.at(key).last_version; }

  /// Call it before each erase, since readers may see the row gone before the call returns.
  void begin_erase(const Item& row) {
    KeyState& key = keys_.at(row.id);
    key.earlier_erase = key.last_erase.exchange(row.version);
  }

  /// The change of `row` did not happen, so no read may show it.
  void retract(const Item& row) {
    KeyState& key = keys_.at(row.id);
    key.last_retracted = row.version;
    if (key.last_erase == row.version) key.last_erase = key.earlier_erase.load();
  }

  /// A call of the cache has returned. `own` holds the versions that its process wrote.
  void acknowledge_through_cache(const Item& row, Ledger::Versions& own) {
    through_cache.acknowledge(row.id, row.version, own);
    acknowledge_bypassing(row);
  }

  void acknowledge_bypassing(const Item& row) {
    Ledger::Versions unused{};
    any_way.acknowledge(row.id, row.version, unused);
  }

  void begin_outage() { excused_until_ = std::numeric_limits<Clock::rep>::max(); }
  void end_outage() { excused_until_ = (Clock::now() + catch_up_bound).time_since_epoch().count(); }

  /// Records a failover as one more write to each key, which put back what `survivors` holds.
  /// Those rows then count as the newest, and the lost ones as older. Writers must be paused.
  void roll_back_to(const Items& survivors) {
    for (Key key = 0; key < key_count; ++key) {
      const Item restored = Item::of(key, next_version(key));
      if (const Item* row = find_item(survivors, key)) {
        keys_.at(key).restored_as.at(static_cast<std::size_t>(row->version)) = restored.version;
      } else {
        begin_erase(restored);
      }
      acknowledge_bypassing(restored);
    }
  }

  [[nodiscard]] Start start_read(Key key, const Ledger::Versions& own) const {
    return {{own.at(key), through_cache.acknowledged.at(key)}, {0, any_way.acknowledged.at(key)}};
  }

  /// Whether `row` is something that the table may ever have held for `key`.
  [[nodiscard]] bool is_possible(Key key, const Item* row) const {
    const KeyState& state = keys_.at(key);
    if (row == nullptr) return state.last_erase > 0;
    return row->is_well_formed(key) && row->version <= state.last_version &&
           row->version != state.last_retracted;
  }

  /// Judges a read of the cache that the writers call.
  bool judge_by_cache_writes(Key key, const Start& start, const Item* row, bool is_fresh) {
    return through_cache.judge(key, start.through_cache, version_of(key, row), !is_fresh);
  }

  /// Judges a read of any cache.
  bool judge_by_all_writes(Key key, const Start& start, const Item* row) {
    return start.any_way.time.time_since_epoch().count() < excused_until_ ||
           any_way.judge(key, start.any_way, version_of(key, row), true, catch_up_bound);
  }

  Ledger through_cache;  ///< Of the cache's calls that returned.
  Ledger any_way;        ///< Of all changes to the table.

 private:
  struct KeyState {
    std::atomic<std::int64_t> last_version, last_erase, earlier_erase;
    std::atomic<std::int64_t> last_retracted{-1};
    /// For a version that a failover put back, the newer one that it has counted as since; else 0.
    std::array<std::atomic<std::int64_t>, version_limit> restored_as;
  };

  /// An absence carries no version, so it is credited to the latest erase that has begun.
  [[nodiscard]] std::int64_t version_of(Key key, const Item* row) const {
    const KeyState& state = keys_.at(key);
    if (row == nullptr) return state.last_erase;
    return std::max(row->version,
                    state.restored_as.at(static_cast<std::size_t>(row->version)).load());
  }

  std::array<KeyState, key_count> keys_;
  std::atomic<Clock::rep> excused_until_;
};

}  // namespace bench::operations
