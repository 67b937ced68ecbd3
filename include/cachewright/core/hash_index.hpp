#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

namespace cachewright::detail {

/// The base of an item that can be in one `HashIndex`.
class HashLink {
 public:
  explicit HashLink(std::uint64_t hash) noexcept : hash_{hash} {}

  [[nodiscard]] std::uint64_t hash() const noexcept { return hash_; }
  [[nodiscard]] bool is_linked() const noexcept { return place_ != nullptr; }

 private:
  friend class HashIndex;

  std::uint64_t hash_;
  HashLink* next_ = nullptr;
  HashLink** place_ = nullptr;  // What points to it.
};

/// Finds items that live elsewhere by their hash, which several may share. No change to it can
/// fail: without memory to grow, it only gets slower.
class HashIndex {
 public:
  HashIndex() = default;
  HashIndex(const HashIndex&) = delete;
  HashIndex& operator=(const HashIndex&) = delete;
  ~HashIndex() { shrink(); }

  /// These two give null at the end of the items with one hash.
  template <class Item>
  [[nodiscard]] Item* first(std::uint64_t hash) const noexcept {
    return static_cast<Item*>(find_from(chains_[hash & mask_], hash));
  }

  template <class Item>
  [[nodiscard]] static Item* after(const Item& item) noexcept {
    const HashLink& link = item;
    return static_cast<Item*>(find_from(link.next_, link.hash_));
  }

  void insert(HashLink& item) noexcept {
    if (++size_ > longest_chain * (mask_ + 1)) grow();
    link(item);
  }

  void erase(HashLink& item) noexcept {
    *item.place_ = item.next_;
    if (item.next_ != nullptr) item.next_->place_ = item.place_;
    item.place_ = nullptr;
    if (--size_ == 0) shrink();
  }

 private:
  static constexpr std::size_t longest_chain = 8;  // On average.

  static HashLink* find_from(HashLink* item, std::uint64_t hash) noexcept {
    while (item != nullptr && item->hash_ != hash) item = item->next_;
    return item;
  }

  void link(HashLink& item) noexcept {
    item.place_ = &chains_[item.hash_ & mask_];
    item.next_ = std::exchange(*item.place_, &item);
    if (item.next_ != nullptr) item.next_->place_ = &item.next_;
  }

  [[gnu::noinline]] void grow() noexcept {
    const std::size_t count = mask_ + 1;
    auto** larger = new (std::nothrow) HashLink*[8 * count]{};
    if (larger == nullptr) return;
    HashLink** old = std::exchange(chains_, larger);
    mask_ = 8 * count - 1;
    for (std::size_t at = 0; at < count; ++at) {
      while (HashLink* item = old[at]) {
        old[at] = item->next_;
        link(*item);
      }
    }
    if (count > 1) delete[] old;
  }

  void shrink() noexcept {
    if (std::exchange(mask_, 0) != 0) delete[] std::exchange(chains_, &only_chain_);
  }

  HashLink* only_chain_ = nullptr;
  HashLink** chains_ = &only_chain_;
  std::size_t mask_ = 0;
  std::size_t size_ = 0;
};

}  // namespace cachewright::detail
