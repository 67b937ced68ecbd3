#pragma once

// An entry of the in-process tier is one block: a string key's bytes, which there save a hit a
// cache miss; the node, with the key and the value; and its conditions, if it has any. Once a table
// points to a node, only its mark and its count change.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "cachewright/core/any_key.hpp"
#include "cachewright/eviction/strategy.hpp"
#include "cachewright/runtime/ref.hpp"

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

/// When an entry was loaded, in tenths of a second.
using Birth = std::uint32_t;
struct NoBirth {};

/// What an entry for "no such row" holds.
struct NoValue {};

/// The start of every node, which is all that the untyped code sees of it.
class Node : public Entry {
 public:
  using Entry::is_conditional;
  using Entry::is_plainly_live;
  using Entry::make_conditional;
  using Entry::set_expiry;
  using Entry::set_slot;
  using Entry::slot_limit;
};

/// What the untyped code can do with the nodes of one type.
struct NodeType {
  std::size_t size;
  std::size_t alignment;
  bool has_built_in_key;
  Destroy destroy;
  bool (*has_key)(const Entry&, const AnyKey&);
  std::uint64_t (*hash_of)(const Entry&) noexcept;
  Birth* (*birth_of)(const Entry&) noexcept;  // Null for a node without one.
};

/// The block of a node that is being made. Frees it unless it is `finish`ed.
class NodeBlock {
 public:
  [[gnu::always_inline]] NodeBlock(const NodeType& type, std::string_view text,
                                   const Conditions* conditions)
      : type_{type},
        text_size_{text.size()},
        is_conditional_{conditions != nullptr && !conditions->empty()},
        place_{is_bare(type, text_size_, is_conditional_)
                   ? take_block(type.size)
                   : allocate(type, text, is_conditional_ ? conditions : nullptr)} {}
  NodeBlock(const NodeBlock&) = delete;
  NodeBlock& operator=(const NodeBlock&) = delete;

  ~NodeBlock() {
    if (place_ != nullptr) free(type_, place_, text_size_, is_conditional_);
  }

  [[nodiscard]] void* place() const noexcept { return place_; }

  Node* finish(Node* node) noexcept {
    if (is_conditional_) node->make_conditional();
    place_ = nullptr;
    return node;
  }

  /// After the node at `place` has been destroyed.
  [[gnu::always_inline]] static void free(const NodeType& type, const void* place,
                                          std::size_t text_size, bool is_conditional) noexcept {
    if (is_bare(type, text_size, is_conditional))
      return give_block(const_cast<void*>(place), type.size);
    deallocate(type, place, text_size, is_conditional);
  }

  [[nodiscard]] static const Conditions& conditions_of(const NodeType& type,
                                                       const void* place) noexcept;

 private:
  /// Whether the block is the node and nothing else.
  static bool is_bare(const NodeType& type, std::size_t text_size, bool is_conditional) noexcept {
    return text_size == 0 && !is_conditional && type.alignment <= __STDCPP_DEFAULT_NEW_ALIGNMENT__;
  }

  static void* allocate(const NodeType& type, std::string_view text, const Conditions* conditions);
  static void deallocate(const NodeType& type, const void* place, std::size_t text_size,
                         bool is_conditional) noexcept;

  const NodeType& type_;
  std::size_t text_size_;
  bool is_conditional_;
  void* place_;
};

/// One reference to a node that no table holds yet. Null stands for "no such row".
class OwnedNode {
 public:
  OwnedNode() = default;
  OwnedNode(Node* node, Destroy destroy) noexcept : node_{node}, destroy_{destroy} {}
  OwnedNode(OwnedNode&& other) noexcept : node_{other.release()}, destroy_{other.destroy_} {}

  OwnedNode& operator=(OwnedNode other) noexcept {
    std::swap(node_, other.node_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }

  ~OwnedNode() { const Pin dropped{node_, destroy_}; }

  explicit operator bool() const noexcept { return node_ != nullptr; }
  [[nodiscard]] Node& operator*() const noexcept { return *node_; }
  [[nodiscard]] Node* operator->() const noexcept { return node_; }
  [[nodiscard]] Node* release() noexcept { return std::exchange(node_, nullptr); }

  [[nodiscard]] Ref<Node> share() const noexcept {
    return node_ != nullptr ? Ref<Node>{node_, Pin::share(*node_, destroy_)} : Ref<Node>{};
  }

 private:
  Node* node_ = nullptr;
  Destroy destroy_ = nullptr;
};

template <class Key, class Value, class BirthField = Birth>
class TypedNode : public Node {
 public:
  static const NodeType type;

  [[nodiscard]] static OwnedNode make(const AnyKey& key, Value&& value,
                                      const Conditions* conditions = nullptr) {
    NodeBlock block{type, key.text, conditions};
    return {block.finish(new (block.place()) TypedNode{key, std::move(value)}), destroy};
  }

  [[nodiscard]] static const TypedNode& of(const Entry& entry) noexcept {
    return static_cast<const TypedNode&>(entry);
  }

  [[nodiscard]] static Ref<Value> value_of(Ref<Node>&& node) noexcept {
    const Value* value = node ? &of(*node).value_ : nullptr;
    return {std::move(node), value};
  }

  static void destroy(const Counted* counted) noexcept {
    const auto* node = static_cast<const TypedNode*>(counted);
    const std::size_t text_size = any_view<Key>(node->key(), 0).text.size();
    const bool is_conditional = node->is_conditional();
    node->~TypedNode();
    NodeBlock::free(type, node, text_size, is_conditional);
  }

  [[nodiscard]] KeyView<Key> key() const noexcept {
    if constexpr (is_text_key<Key>) {
      return {reinterpret_cast<const char*>(this) - key_, key_};
    } else {
      return key_;
    }
  }

  [[nodiscard]] const Value& value() const noexcept { return value_; }

  /// Fetches both of the lines that a hit may need at once. The node may have been freed.
  [[gnu::always_inline]] static void prefetch(const Entry* node, KeyView<Key> wanted) noexcept {
    const auto* bytes = reinterpret_cast<const char*>(node);
    __builtin_prefetch(bytes - any_view<Key>(wanted, 0).text.size());
    __builtin_prefetch(bytes + sizeof(Entry) + sizeof(key_));
  }

 private:
  struct NoHash {
    explicit NoHash(std::uint64_t /*hash*/) noexcept {}
  };

  TypedNode(const AnyKey& key, Value&& value)
      : key_(stored(key)), value_(std::move(value)), hash_{key.hash} {}

  static decltype(auto) stored(const AnyKey& key) noexcept {
    if constexpr (is_text_key<Key>) {
      return key.text.size();
    } else {
      return key_in<Key>(key);
    }
  }

  static bool has_key(const Entry& entry, const AnyKey& key) {
    if constexpr (!BuiltInKey<Key>) {
      if (of(entry).hash_ != key.hash) return false;
    }
    return same_key(of(entry).key(), view_in<Key>(key));
  }

  static std::uint64_t hash_of(const Entry& entry) noexcept {
    if constexpr (BuiltInKey<Key>) {
      return hash_key(of(entry).key());
    } else {
      return of(entry).hash_;
    }
  }

  static Birth* birth_of([[maybe_unused]] const Entry& entry) noexcept {
    if constexpr (std::same_as<BirthField, Birth>) return &of(entry).birth_;
    return nullptr;
  }

  const std::conditional_t<is_text_key<Key>, std::size_t, Key> key_;
  const Value value_;
  // The rest lies away from what a hit reads. A user's hash is kept, since evicting must not throw.
  [[no_unique_address]] mutable BirthField birth_{};
  [[no_unique_address]] const std::conditional_t<BuiltInKey<Key>, NoHash, std::uint64_t> hash_;
};

template <class Key, class Value, class BirthField>
constexpr NodeType TypedNode<Key, Value, BirthField>::type{
    sizeof(TypedNode), alignof(TypedNode), BuiltInKey<Key>, destroy, has_key, hash_of, birth_of};

}  // namespace cachewright::detail
