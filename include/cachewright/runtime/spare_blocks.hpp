#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>

#include "cachewright/core/platform.hpp"

namespace cachewright::detail {

/// One thread's small stock of freed blocks. Nodes are freed in batches, and mostly by a thread
/// other than the one that made them, which is the system allocator's slowest case.
class SpareBlocks {
 public:
  /// The block may be freed by `give` on any thread, or by `operator delete`.
  [[nodiscard]] void* take(std::size_t size) {
    if (!is_stocked(size)) return ::operator new(size);
    Shelf& shelf = shelves_[shelf_of(size)];
    if (shelf.count == 0) return ::operator new(shelf_of(size) * step + 8);
    void* block = shelf.blocks[--shelf.count];
    if (shelf.count > 0) prefetch_for_writing(shelf.blocks[shelf.count - 1], size);
    return block;
  }

  void give(void* block, std::size_t size) noexcept {
    if (is_stocked(size)) {
      Shelf& shelf = shelves_[shelf_of(size)];
      if (shelf.blocks == nullptr) shelf.blocks = new (std::nothrow) void*[shelf_size];
      if (shelf.blocks != nullptr && shelf.count < shelf_size) {
        shelf.blocks[shelf.count++] = block;
        return;
      }
    }
    ::operator delete(block);
  }

 private:
  static constexpr std::size_t step = 16;
  static constexpr std::size_t shelf_count = 24;
  static constexpr std::size_t shelf_size = 128;

  struct Shelf {
    void** blocks = nullptr;  // Lives as long as the thread's record, which is for ever.
    std::size_t count = 0;
  };

  /// Sizes of 16n + 8 fill a chunk of glibc's allocator exactly.
  static constexpr std::size_t shelf_of(std::size_t size) noexcept { return (size + 7) / step; }

  static constexpr bool is_stocked(std::size_t size) noexcept {
    return !address_sanitizer && shelf_of(size) < shelf_count;  // Reuse would hide a late read.
  }

  static void prefetch_for_writing(void* block, std::size_t size) noexcept {
    detail::prefetch_for_writing(block);
    detail::prefetch_for_writing(static_cast<char*>(block) + size - 1);
  }

  std::array<Shelf, shelf_count> shelves_{};
};

}  // namespace cachewright::detail
