#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/core/key.hpp"
#include "cachewright/core/ref.hpp"
#include "cachewright/eviction/strategy.hpp"

namespace cachewright::detail {

/// Something that entries depend on. Revoking it ends them all at once.
struct Condition {
  std::atomic<bool> revoked{false};
};

using Conditions = std::vector<std::shared_ptr<const Condition>>;

[[nodiscard]] inline bool all_hold(const Conditions& conditions) noexcept {
  for (const auto& each : conditions) {
    if (each->revoked.load()) return false;
  }
  return true;
}

struct NoNote {};

/// A key and its value, in one block. Once a table points to it, only the mark and the count
/// change. A string key's bytes lie just before the node, which saves a hit a cache miss.
template <class Key, class Value, class Note>
class Node : public Entry {
 public:
  struct Release {
    void operator()(Node* node) const noexcept { drop_reference(node, destroy); }
  };

  /// One reference to a node that no table holds yet.
  using Owned = std::unique_ptr<Node, Release>;

  [[nodiscard]] static Owned make(KeyView<Key> key, Value&& value) {
    return create<Node>(key, std::move(value));
  }

  [[nodiscard]] static Owned make(KeyView<Key> key, Value&& value, const Conditions& conditions) {
    if (conditions.empty()) return make(key, std::move(value));
    return create<ConditionalNode>(key, std::move(value), conditions);
  }

  static void destroy(const Counted* counted) noexcept {
    const auto* node = static_cast<const Node*>(counted);
    node->is_conditional() ? free(static_cast<const ConditionalNode*>(node)) : free(node);
  }

  [[nodiscard]] KeyView<Key> key() const noexcept {
    if constexpr (has_text) {
      return {reinterpret_cast<const char*>(this) - key_, key_};
    } else {
      return key_;
    }
  }

  [[nodiscard]] const Value& value() const noexcept { return value_; }

  /// Fetches both of the lines that a hit may need at once. The node may have been freed.
  [[gnu::always_inline]] static void prefetch(const Node* node, KeyView<Key> wanted) noexcept {
    const auto* bytes = reinterpret_cast<const char*>(node);
    __builtin_prefetch(bytes - lead(wanted));
    __builtin_prefetch(bytes + sizeof(Entry) + sizeof(key_));
  }

  using KeyType = Key;
  using Entry::is_plainly_live;
  using Entry::set_expiry;
  using Entry::set_slot;
  using Entry::slot_limit;

  [[nodiscard]] bool is_live(Instant now) const noexcept {
    return now < expires_at() &&
           (!is_conditional() || all_hold(static_cast<const ConditionalNode*>(this)->conditions));
  }

  [[nodiscard]] Ref<Value> share() const noexcept {
    references.fetch_add(1, std::memory_order_relaxed);
    return {&value_, Pin{this, destroy}};
  }

 private:
  struct ConditionalNode;

  static constexpr bool has_text = std::same_as<Key, std::string>;
  static constexpr bool is_overaligned =
      std::max(alignof(Key), alignof(Value)) > __STDCPP_DEFAULT_NEW_ALIGNMENT__;

  Node(KeyView<Key> key, Value&& value) : key_(stored(key)), value_(std::move(value)) {}

  static decltype(auto) stored(KeyView<Key> key) noexcept {
    if constexpr (has_text) {
      return key.size();
    } else {
      return key;
    }
  }

  /// The bytes of the block that come before the node.
  static std::size_t lead(KeyView<Key> key) noexcept {
    if constexpr (has_text) return (key.size() + alignof(Node) - 1) / alignof(Node) * alignof(Node);
    return 0;
  }

  static void release(void* block, std::size_t size) noexcept {
    if constexpr (is_overaligned) {
      ::operator delete(block, std::align_val_t{alignof(Node)});
    } else {
      own_record != nullptr ? own_record->spare.give(block, size) : ::operator delete(block);
    }
  }

  template <class Made, class... Rest>
  static Owned create(KeyView<Key> key, Rest&&... rest) {
    const std::size_t size = lead(key) + sizeof(Made);
    void* block = is_overaligned ? ::operator new(size, std::align_val_t{alignof(Node)})
                                 : this_thread_record().spare.take(size);
    char* place = static_cast<char*>(block) + lead(key);
    if constexpr (has_text) std::ranges::copy(key, place - key.size());
    try {
      return Owned{new (place) Made{key, std::forward<Rest>(rest)...}};
    } catch (...) {
      release(block, size);
      throw;
    }
  }

  template <class Made>
  static void free(const Made* node) noexcept {
    const std::size_t before = lead(node->key());
    char* place = const_cast<char*>(reinterpret_cast<const char*>(node));
    node->~Made();
    release(place - before, before + sizeof(Made));
  }

  const std::conditional_t<has_text, std::size_t, Key> key_;
  const Value value_;

 public:
  [[no_unique_address]] Note note{};  // Last, away from what a hit reads.
};

template <class Key, class Value, class Note>
struct Node<Key, Value, Note>::ConditionalNode : Node {
  ConditionalNode(KeyView<Key> key, Value&& value, Conditions its_conditions)
      : Node{key, std::move(value)}, conditions{std::move(its_conditions)} {
    this->make_conditional();
  }

  Conditions conditions;
};

}  // namespace cachewright::detail
