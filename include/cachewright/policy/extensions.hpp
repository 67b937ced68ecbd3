#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "cachewright/core/key.hpp"

namespace cachewright::detail {

/// A part of a cache that is made, and compiled, only if it is used.
template <class Key>
class Extension {
 public:
  virtual ~Extension() = default;

  /// Called for each key that is read while the cache is watched: see `LocalState::watch`.
  virtual void on_request(KeyView<Key> /*key*/, std::uint64_t /*hash*/) {}
  /// The cache is being destroyed. Returns once its loader will not be called again.
  virtual void stop() noexcept {}
};

template <class Key>
class Extensions {
 public:
  Extensions() = default;
  Extensions(const Extensions&) = delete;
  Extensions& operator=(const Extensions&) = delete;
  ~Extensions() {
    for (auto& place : places_) delete place.load();
  }

  /// The one `Part`, which has a `place` of its own.
  template <class Part, class Engine>
  Part& get(const std::shared_ptr<Engine>& engine) {
    auto& place = std::get<Part::place>(places_);
    Extension<Key>* found = place.load();
    if (found == nullptr) {
      auto made = std::make_unique<Part>(engine);
      if (place.compare_exchange_strong(found, made.get())) found = made.release();
    }
    return static_cast<Part&>(*found);
  }

  void on_request(KeyView<Key> key, std::uint64_t hash) {
    for (auto& place : places_) {
      if (Extension<Key>* part = place.load()) part->on_request(key, hash);
    }
  }

  void stop() noexcept {
    for (auto& place : places_) {
      if (Extension<Key>* part = place.load()) part->stop();
    }
  }

 private:
  std::array<std::atomic<Extension<Key>*>, 3> places_{};
};

}  // namespace cachewright::detail
