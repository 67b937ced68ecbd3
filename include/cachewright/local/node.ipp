#pragma once

#include <algorithm>
#include <new>

#include "cachewright/local/node.hpp"

namespace cachewright::detail {

/// Where the parts of a node's block lie.
struct BlockLayout {
  BlockLayout(const NodeType& type, std::size_t text_size, bool is_conditional) noexcept
      : node_at{(text_size + type.alignment - 1) & ~(type.alignment - 1)},
        size{node_at + type.size + (is_conditional ? sizeof(Conditions) : 0)},
        is_overaligned{type.alignment > __STDCPP_DEFAULT_NEW_ALIGNMENT__} {}

  std::size_t node_at;
  std::size_t size;
  bool is_overaligned;
};

[[gnu::noinline]] CACHEWRIGHT_INLINE void* NodeBlock::allocate(const NodeType& type,
                                                               std::string_view text,
                                                               const Conditions* conditions) {
  Conditions copy;
  if (conditions != nullptr) Conditions(*conditions).swap(copy);
  const BlockLayout layout{type, text.size(), conditions != nullptr};
  void* block = layout.is_overaligned
                    ? ::operator new(layout.size, std::align_val_t{type.alignment})
                    : take_block(layout.size);
  char* place = static_cast<char*>(block) + layout.node_at;
  std::copy(text.begin(), text.end(), place - text.size());
  if (conditions != nullptr) new (place + type.size) Conditions{std::move(copy)};
  return place;
}

[[gnu::noinline]] CACHEWRIGHT_INLINE void NodeBlock::deallocate(const NodeType& type,
                                                                const void* place,
                                                                std::size_t text_size,
                                                                bool is_conditional) noexcept {
  if (is_conditional) conditions_of(type, place).~Conditions();
  const BlockLayout layout{type, text_size, is_conditional};
  void* block = const_cast<char*>(static_cast<const char*>(place)) - layout.node_at;
  if (layout.is_overaligned) return ::operator delete(block, std::align_val_t{type.alignment});
  give_block(block, layout.size);
}

CACHEWRIGHT_INLINE const Conditions& NodeBlock::conditions_of(const NodeType& type,
                                                              const void* place) noexcept {
  return *std::launder(
      reinterpret_cast<const Conditions*>(static_cast<const char*>(place) + type.size));
}

}  // namespace cachewright::detail
