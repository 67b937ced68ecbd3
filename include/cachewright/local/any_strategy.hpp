#pragma once

#include <memory>

#include "cachewright/core/platform.hpp"
#include "cachewright/eviction/strategy.hpp"

namespace cachewright::detail {

/// An `EvictionStrategy` of any type. Only a hit knows which, and calls it directly.
class AnyStrategy {
 public:
  virtual ~AnyStrategy() = default;

  virtual void reserve(std::size_t slots) = 0;
  virtual void on_insert(Entry& entry, std::uint64_t hash) noexcept = 0;
  virtual void on_hit(Entry& entry) noexcept = 0;
  virtual void on_replace(Entry& entry) noexcept = 0;
  virtual void on_erase(Entry& entry, std::uint64_t hash) noexcept = 0;
  virtual Slot victim(Entries entries) noexcept = 0;
};

template <EvictionStrategy Eviction>
class alignas(cache_line) StrategyOf final : public AnyStrategy {
 public:
  void reserve(std::size_t slots) override { own_.reserve(slots); }
  [[gnu::flatten]] void on_insert(Entry& entry, std::uint64_t hash) noexcept override {
    own_.on_insert(entry, hash);
  }
  void on_hit(Entry& entry) noexcept override { own_.on_hit(entry); }
  void on_erase(Entry& entry, std::uint64_t hash) noexcept override { own_.on_erase(entry, hash); }
  Slot victim(Entries entries) noexcept override { return own_.victim(entries); }

  void on_replace(Entry& entry) noexcept override {
    if constexpr (requires { own_.on_replace(entry); }) {
      own_.on_replace(entry);
    } else {
      own_.on_hit(entry);
    }
  }

  [[nodiscard]] Eviction& typed() noexcept { return own_; }

 private:
  Eviction own_;
};

using MakeStrategy = std::unique_ptr<AnyStrategy> (*)();

template <EvictionStrategy Eviction>
std::unique_ptr<AnyStrategy> make_strategy() {
  return std::unique_ptr<AnyStrategy>{new StrategyOf<Eviction>};
}

}  // namespace cachewright::detail
