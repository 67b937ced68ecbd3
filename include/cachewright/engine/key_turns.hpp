#pragma once

#include <algorithm>
#include <mutex>
#include <vector>

#include "cachewright/core/any_key.hpp"
#include "cachewright/core/error.hpp"
#include "cachewright/core/hash_index.hpp"
#include "cachewright/runtime/call.hpp"

namespace cachewright::detail {

/// Makes a read-modify-write atomic within a process, over a store that cannot: plain writes to a
/// key may overlap each other, while an update has the key to itself. Keys with the same hash share
/// their turns. Thread-safe.
///
/// A turn begins for all of its keys at once, and waiting ones begin in order of arrival. While one
/// waits for earlier turns, later ones may pass it, so a slow key holds up no other. After that it
/// is next and none may, so it does not starve.
class KeyTurns {
 public:
  /// Holds keys for as long as it lives.
  class Turn : public Listed<Turn> {
   public:
    /// Turns of one `owner` do not wait for each other. If it `holds_others`, which those that are
    /// waiting may be waiting for, this one passes them.
    explicit Turn(KeyTurns& turns, const void* owner = nullptr, bool holds_others = false) noexcept
        : turns_{turns}, owner_{owner != nullptr ? owner : this}, holds_others_{holds_others} {}
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { turns_.leave(*this); }

    /// Only once. Without `is_alone`, it may overlap others that are not.
    void ask_for(AnyKeys keys, bool is_alone) {
      uses_.reserve(keys.size());
      for (const AnyKey& key : keys) uses_.push_back({HashLink{key.hash}, this});
      is_alone_ = is_alone;
      turns_.enter(*this);
    }

    /// Throws `WriteError` at the call's deadline.
    Procedure wait(Call& call) { return begun_ ? wait_in_line(call) : Procedure{}; }

   private:
    friend KeyTurns;

    struct Use : HashLink {
      Turn* turn;
    };

    Procedure wait_in_line(Call& call) {
      try {
        co_await call.wait_without_thread(*begun_, call.deadline());
        if (!begun_->is_open()) throw Timeout{"timed out waiting for another write to the key"};
      } catch (const Error& error) {
        throw WriteError{Outcome::not_applied, error.what()};
      }
    }

    KeyTurns& turns_;
    const void* const owner_;
    const bool holds_others_;
    bool is_alone_ = false;
    bool has_begun_ = false;
    bool is_next_ = false;
    std::uint64_t number_ = 0;  // In order of arrival.
    std::vector<Use> uses_;
    std::unique_ptr<Latch> begun_;  // Null if it had no need to wait.
  };

 private:
  using Use = Turn::Use;

  /// Whether another turn that cannot overlap this one satisfies `is_wanted`.
  template <std::predicate<const Turn&> IsWanted>
  [[nodiscard]] bool has_rival(const Turn& turn, IsWanted is_wanted) const noexcept {
    for (const Use& own : turn.uses_) {
      for (Use* use = index_.first<Use>(own.hash()); use != nullptr; use = HashIndex::after(*use)) {
        const Turn& other = *use->turn;
        if (other.owner_ != turn.owner_ && (other.is_alone_ || turn.is_alone_) && is_wanted(other))
          return true;
      }
    }
    return false;
  }

  bool try_begin(Turn& turn) const noexcept {
    const auto is_earlier = [&](const Turn& other) { return other.number_ < turn.number_; };
    turn.has_begun_ = !has_rival(turn, [&](const Turn& other) {
      return other.has_begun_ || (other.is_next_ && is_earlier(other) && !turn.holds_others_);
    });
    turn.is_next_ = !turn.has_begun_ && !has_rival(turn, is_earlier);
    return turn.has_begun_;
  }

  [[nodiscard]] bool is_held_by(const void* owner, std::uint64_t hash) const noexcept {
    Use* use = index_.first<Use>(hash);
    while (use != nullptr && use->turn->owner_ != owner) use = HashIndex::after(*use);
    return use != nullptr;
  }

  /// So that the many who may be waiting for it find it at once.
  void move_to_front(Turn& turn) noexcept {
    for (Use& use : turn.uses_) {
      if (!use.is_linked()) continue;
      index_.erase(use);
      index_.insert(use);
    }
  }

  void enter(Turn& turn) {
    const std::scoped_lock lock{mutex_};
    turn.number_ = arrivals_++;
    for (Use& use : turn.uses_) {
      if (!is_held_by(turn.owner_, use.hash())) index_.insert(use);
    }
    if (try_begin(turn)) return;
    turn.begun_ = std::make_unique<Latch>();
    waiting_.push_back(turn);
  }

  void leave(Turn& turn) noexcept {
    if (turn.uses_.empty()) return;
    const std::scoped_lock lock{mutex_};
    waiting_.remove(turn);
    for (Use& use : turn.uses_) {
      if (use.is_linked()) index_.erase(use);
    }
    for (Turn* next = waiting_.first(); next != nullptr;) {
      Turn& each = *std::exchange(next, waiting_.after(*next));
      if (!try_begin(each)) continue;
      waiting_.remove(each);
      move_to_front(each);
      each.begun_->open();
    }
  }

  std::mutex mutex_;  // Guards all below, and the turns' own data.
  HashIndex index_;
  LinkedList<Turn> waiting_;
  std::uint64_t arrivals_ = 0;
};

}  // namespace cachewright::detail
