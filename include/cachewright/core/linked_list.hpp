#pragma once

#include <cstddef>

namespace cachewright::detail {

template <class Item>
class LinkedList;

/// The base of an item that can be in one `LinkedList<Item>`.
template <class Item>
class Listed {  // NOLINT(bugprone-crtp-constructor-accessibility): `Item` only names the list.
  friend LinkedList<Item>;

  Item* previous_ = nullptr;
  Item* next_ = nullptr;
};

/// A list of items that live elsewhere. It never allocates, so no change to it can fail.
template <class Item>
class LinkedList {
 public:
  [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  /// These two give null at the end.
  [[nodiscard]] Item* first() const noexcept { return first_; }
  [[nodiscard]] static Item* after(Item& item) noexcept { return links(item).next_; }

  void push_back(Item& item) noexcept {
    links(item).previous_ = last_;
    (last_ != nullptr ? links(*last_).next_ : first_) = &item;
    last_ = &item;
    ++size_;
  }

  /// Does nothing if the item is in no list.
  void remove(Item& item) noexcept {
    Listed<Item>& own = links(item);
    if (own.previous_ == nullptr && first_ != &item) return;
    (own.previous_ != nullptr ? links(*own.previous_).next_ : first_) = own.next_;
    (own.next_ != nullptr ? links(*own.next_).previous_ : last_) = own.previous_;
    own = {};
    --size_;
  }

  /// Null if it is empty.
  Item* pop_front() noexcept {
    Item* item = first_;
    if (item != nullptr) remove(*item);
    return item;
  }

 private:
  static Listed<Item>& links(Item& item) noexcept { return item; }

  Item* first_ = nullptr;
  Item* last_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace cachewright::detail
