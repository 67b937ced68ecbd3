#pragma once

#if __cplusplus < 202302L
#error "cachewright needs C++23: compile with -std=c++23"
#endif

#include <cstddef>

/// Marks state that must exist once in a process, however many shared libraries include it.
#define CACHEWRIGHT_PROCESS_WIDE [[gnu::visibility("default")]]

/// Marks the definitions in `.ipp` files, which `CACHEWRIGHT_COMPILED` moves to a library.
#if defined(CACHEWRIGHT_COMPILED)
#define CACHEWRIGHT_INLINE
#else
#define CACHEWRIGHT_INLINE inline
#endif

namespace cachewright::detail {

inline constexpr std::size_t cache_line = 64;

inline constexpr bool thread_sanitizer = __has_feature(thread_sanitizer);
inline constexpr bool address_sanitizer = __has_feature(address_sanitizer);

/// Fetches a cache line in the state that a write needs, while other work goes on.
inline void prefetch_for_writing(const void* address) noexcept {
#if defined(__x86_64__)
  // The builtin only reads, unless the user compiles for a particular processor.
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Tells the processor that this thread is spinning.
inline void pause_briefly() noexcept {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace cachewright::detail
