// Lets the world fail the library's allocations.

#include <cstdlib>
#include <new>

#include "world.hpp"

void* operator new(std::size_t size, std::align_val_t alignment) {
  void* block = nullptr;
  const bool fails = simulator::world != nullptr && simulator::world->fails_allocation();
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

void operator delete(void* block) noexcept {
  std::free(block);
}

void operator delete(void* block, std::size_t /*size*/) noexcept {
  std::free(block);
}

void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}

void operator delete(void* block, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}
