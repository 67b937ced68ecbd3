#pragma once

#include <sys/mman.h>

#include <atomic>
#include <new>

namespace bench {

/// A `T`, made of atomics, that this process shares with the children that it forks.
template <class T>
class Shared {
 public:
  Shared() {
    void* memory =
        mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc{};
    object_ = new (memory) T{};
  }
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;
  ~Shared() { munmap(object_, sizeof(T)); }

  T& operator*() const noexcept { return *object_; }
  T* operator->() const noexcept { return object_; }

 private:
  T* object_;
};

template <class Number>
void raise_to(std::atomic<Number>& highest, Number value) {
  for (Number seen = highest; seen < value && !highest.compare_exchange_weak(seen, value);) {
  }
}

}  // namespace bench
