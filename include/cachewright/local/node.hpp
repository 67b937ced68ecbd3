#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>
#include <vector>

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

/// A key and its value. Once a table points to it, only the mark and the count change.
template <class Key, class Value>
class Node : public Entry {
 public:
  struct Release {
    void operator()(Node* node) const noexcept { drop_reference(node, destroy); }
  };

  /// One reference to a node that no table holds yet.
  using Owned = std::unique_ptr<Node, Release>;

  static constexpr std::size_t slot_limit = std::size_t{1} << slot_bits;

  template <class K, class V>
  [[nodiscard]] static Owned make(K&& key, V&& value) {
    return Owned{new Node{std::forward<K>(key), std::forward<V>(value)}};
  }

  template <class K, class V>
  [[nodiscard]] static Owned make(K&& key, V&& value, Conditions conditions) {
    if (conditions.empty()) return make(std::forward<K>(key), std::forward<V>(value));
    return Owned{
        new ConditionalNode{std::forward<K>(key), std::forward<V>(value), std::move(conditions)}};
  }

  static void destroy(const Counted* counted) noexcept {
    const auto* node = static_cast<const Node*>(counted);
    if (node->conditional_) {
      delete static_cast<const ConditionalNode*>(node);
    } else {
      delete node;
    }
  }

  [[nodiscard]] bool is_live(Instant now) const noexcept {
    return now < expires_at() && (!conditional_ || conditions_hold());
  }

  [[nodiscard]] Ref<Value> share() const noexcept {
    references.fetch_add(1, std::memory_order_relaxed);
    return {&value, Pin{this, destroy}};
  }

  void set_slot(Slot slot) noexcept { slot_ = slot & (slot_limit - 1); }

  void set_expiry(Instant expiry) noexcept {
    expires_at_ = static_cast<std::uint64_t>(std::max<Instant>(expiry, 0)) & end_of_time;
  }

  const Key key;
  const Value value;

 private:
  struct ConditionalNode;

  template <class K, class V>
  Node(K&& its_key, V&& its_value)
      : key(std::forward<K>(its_key)), value(std::forward<V>(its_value)) {}

  [[nodiscard, gnu::noinline]] bool conditions_hold() const noexcept {
    return all_hold(static_cast<const ConditionalNode*>(this)->conditions);
  }
};

template <class Key, class Value>
struct Node<Key, Value>::ConditionalNode : Node {
  template <class K, class V>
  ConditionalNode(K&& its_key, V&& its_value, Conditions its_conditions)
      : Node{std::forward<K>(its_key), std::forward<V>(its_value)},
        conditions{std::move(its_conditions)} {
    this->conditional_ = 1;
  }

  Conditions conditions;
};

}  // namespace cachewright::detail
