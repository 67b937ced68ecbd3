#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "cachewright/core/any_key.hpp"

namespace cachewright::detail {

/// A part of a cache that is made, and compiled, only if it is used.
class Extension {
 public:
  virtual ~Extension() = default;

  /// Gets each key that is read, while the cache's `Trust` has an observer.
  virtual void on_read(const AnyKey& /*key*/) {}
  /// The cache is being destroyed. Returns once its loader will not be called again.
  virtual void stop() noexcept = 0;
};

/// A cache's extensions, each in a place of its own. Thread-safe.
class Extensions {
 public:
  enum class Place : std::uint8_t { auditor, sampler, async_calls, async_reads, write_order };

  Extensions() = default;
  Extensions(const Extensions&) = delete;
  Extensions& operator=(const Extensions&) = delete;

  ~Extensions() {
    for (auto& place : places_) delete place.load();
  }

  /// Makes the `Part` from the arguments on first use. It may have `on_read` and `stop`.
  template <class Part, class... Arguments>
  Part& get(Place where, Arguments&&... arguments) {
    auto& place = places_[static_cast<std::size_t>(where)];
    Extension* found = place.load();
    if (found == nullptr) {
      auto made = std::make_unique<Shared<Part>>();
      made->part = std::make_shared<Part>(std::forward<Arguments>(arguments)...);
      if (place.compare_exchange_strong(found, made.get())) found = made.release();
      if (is_stopped_) found->stop();
    }
    return *static_cast<Shared<Part>*>(found)->part;
  }

  [[gnu::noinline]] void on_read(const AnyKey& key) {
    for (auto& place : places_) {
      if (Extension* extension = place.load()) extension->on_read(key);
    }
  }

  void stop() noexcept {
    is_stopped_ = true;
    for (auto& place : places_) {
      if (Extension* extension = place.load()) extension->stop();
    }
  }

 private:
  template <class Part>
  struct Shared final : Extension {
    void on_read([[maybe_unused]] const AnyKey& key) override {
      if constexpr (requires { part->on_read(key); }) part->on_read(key);
    }

    void stop() noexcept override {
      if constexpr (requires { part->stop(); }) part->stop();
    }

    std::shared_ptr<Part> part;
  };

  std::array<std::atomic<Extension*>, 5> places_{};
  std::atomic<bool> is_stopped_{false};
};

}  // namespace cachewright::detail
