#pragma once

// Replaces `operator new` by one that fails on request. Include it in one file of a program.

#include <cstdlib>
#include <new>

namespace support {

/// Asked at each of this thread's allocations, if set.
inline thread_local bool (*fails_allocation)() = nullptr;

}  // namespace support

// NOLINTBEGIN(misc-definitions-in-headers): a replacement may not be inline.
void* operator new(std::size_t size, std::align_val_t alignment) {
  void* block = nullptr;
  const bool fails = support::fails_allocation != nullptr && support::fails_allocation();
  if (fails || posix_memalign(&block, static_cast<std::size_t>(alignment), size) != 0)
    throw std::bad_alloc{};
  return block;
}

void* operator new(std::size_t size) {
  return operator new(size, std::align_val_t{__STDCPP_DEFAULT_NEW_ALIGNMENT__});
}

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept try {
  return operator new(size);
} catch (const std::bad_alloc&) {
  return nullptr;
}

[[gnu::noinline]] void operator delete(void* block) noexcept {
  std::free(block);
}

[[gnu::noinline]] void operator delete(void* block, std::size_t /*size*/) noexcept {
  std::free(block);
}

[[gnu::noinline]] void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}

[[gnu::noinline]] void operator delete(void* block, std::size_t /*size*/,
                                       std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}
// NOLINTEND(misc-definitions-in-headers)
