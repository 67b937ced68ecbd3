#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cachewright/core/hash_index.hpp"
#include "cachewright/core/linked_list.hpp"
#include "cachewright/local/node.hpp"

namespace cachewright::detail {

/// Ties in-process entries to their tags, which it knows by their hashes. All entries with a tag
/// share one `Condition`, so invalidating the tag is one store. Thread-safe.
class TagTable {
 public:
  struct Dependence {
    Conditions conditions;
    bool is_fenced = false;         // A tag is being written, so the result must not be cached.
    bool may_have_changed = false;  // Since the version that was given.
  };

  TagTable() = default;
  TagTable(const TagTable&) = delete;
  TagTable& operator=(const TagTable&) = delete;

  ~TagTable() {
    while (!all_.empty()) forget(*all_.first());
  }

  /// To pass to `depend_on`, when the tags of a value are learnt only after it has been read.
  [[nodiscard]] std::uint64_t version() const noexcept { return version_.load(); }

  /// Conditions that hold until one of `tags` is invalidated.
  [[nodiscard, gnu::noinline]] Dependence depend_on(const std::vector<std::string>& tags,
                                                    std::uint64_t since) {
    Dependence found{Conditions(tags.size())};
    const std::scoped_lock lock{mutex_};
    for (std::size_t at = 0; at < tags.size(); ++at) {
      const std::uint64_t hash = hash_text(tags[at]);
      forget_unused();
      found.conditions[at] = in_use(hash).condition;
      found.is_fenced = found.is_fenced || fences_.first<HashLink>(hash) != nullptr;
      found.may_have_changed = found.may_have_changed || last_change(hash) > since;
    }
    return found;
  }

  /// These three end the tag's entries and loads.
  [[gnu::noinline]] void invalidate(std::uint64_t hash) noexcept {
    const std::scoped_lock lock{mutex_};
    revoke(hash);
  }

  [[gnu::noinline]] void raise(HashLink& fence) noexcept {
    const std::scoped_lock lock{mutex_};
    fences_.insert(fence);
    revoke(fence.hash());
  }

  [[gnu::noinline]] void lift(HashLink& fence) noexcept {
    const std::scoped_lock lock{mutex_};
    fences_.erase(fence);
    revoke(fence.hash());
  }

 private:
  struct TagInUse : HashLink, Listed<TagInUse> {
    using HashLink::HashLink;

    const std::shared_ptr<Condition> condition = std::make_shared<Condition>();
  };

  std::uint64_t& last_change(std::uint64_t hash) noexcept {
    return last_changes_[hash % last_changes_.size()];
  }

  TagInUse& in_use(std::uint64_t hash) {
    if (auto* found = index_.first<TagInUse>(hash)) return *found;
    TagInUse& made = *new TagInUse{hash};
    index_.insert(made);
    all_.push_back(made);
    return made;
  }

  [[gnu::noinline]] void revoke(std::uint64_t hash) noexcept {
    last_change(hash) = ++version_;
    auto* tag = index_.first<TagInUse>(hash);
    if (tag == nullptr) return;
    tag->condition->revoked = true;
    forget(*tag);
  }

  [[gnu::noinline]] void forget(TagInUse& tag) noexcept {
    index_.erase(tag);
    all_.remove(tag);
    delete &tag;
  }

  /// Checks a few tags at each call, which outpaces the growth without ever pausing.
  void forget_unused() noexcept {
    for (int step = 0; step < 3 && !all_.empty(); ++step) {
      TagInUse& tag = *all_.pop_front();
      if (tag.condition.use_count() > 1) {
        all_.push_back(tag);
      } else {
        forget(tag);
      }
    }
  }

  std::atomic<std::uint64_t> version_{0};
  std::mutex mutex_;  // Guards all below.
  HashIndex index_;
  LinkedList<TagInUse> all_;
  HashIndex fences_;
  std::array<std::uint64_t, 512> last_changes_{};  // Tags share these.
};

}  // namespace cachewright::detail
