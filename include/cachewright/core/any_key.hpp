#pragma once

// Keys as the untyped parts of the library see them.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cachewright/core/key.hpp"

namespace cachewright::detail {

/// Refers to a key of any type. A `std::string` key has its `text`, and needs its `object` only on
/// the way to user code.
struct AnyKey {
  const void* object = nullptr;
  std::string_view text{};
  std::uint64_t hash = 0;
};

using AnyKeys = std::span<const AnyKey>;

template <class Key>
inline constexpr bool is_text_key = std::same_as<Key, std::string>;

/// For a lookup.
template <class Key>
[[nodiscard, gnu::always_inline]] inline AnyKey any_view(KeyView<Key> key,
                                                         std::uint64_t hash) noexcept {
  if constexpr (is_text_key<Key>) {
    return {nullptr, key, hash};
  } else {
    return {std::addressof(key), {}, hash};
  }
}

template <class Key>
[[nodiscard]] AnyKey any_key(const Key& key) {
  AnyKey any = any_view<Key>(key, hash_key(key));
  any.object = std::addressof(key);
  return any;
}

template <class Key>
[[nodiscard]] std::vector<AnyKey> any_keys(std::span<const Key> keys) {
  std::vector<AnyKey> all(keys.size());
  for (std::size_t at = 0; at < keys.size(); ++at) all[at] = any_key(keys[at]);
  return all;
}

template <class Key, class Value>
[[nodiscard]] std::vector<AnyKey> keys_of(const std::vector<std::pair<Key, Value>>& rows) {
  std::vector<AnyKey> all(rows.size());
  for (std::size_t at = 0; at < rows.size(); ++at) all[at] = any_key(rows[at].first);
  return all;
}

template <class Key>
[[nodiscard]] const Key& key_in(const AnyKey& key) noexcept {
  return *static_cast<const Key*>(key.object);
}

template <class Key>
[[nodiscard]] KeyView<Key> view_in(const AnyKey& key) noexcept {
  if constexpr (is_text_key<Key>) {
    return key.text;
  } else {
    return key_in<Key>(key);
  }
}

/// A key of any type, on the heap.
class OwnedKey {
 public:
  OwnedKey() = default;
  OwnedKey(OwnedKey&& other) noexcept { *this = std::move(other); }

  OwnedKey& operator=(OwnedKey&& other) noexcept {
    std::swap(key_, other.key_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }

  ~OwnedKey() {
    if (destroy_ != nullptr) destroy_(key_.object);
  }

  template <class Key>
  [[nodiscard]] static OwnedKey copy_of(const AnyKey& key) {
    const Key* copy = new Key(view_in<Key>(key));
    OwnedKey owned;
    owned.key_ = any_view<Key>(*copy, key.hash);
    owned.key_.object = copy;
    owned.destroy_ = [](const void* object) { delete static_cast<const Key*>(object); };
    return owned;
  }

  explicit operator bool() const noexcept { return destroy_ != nullptr; }
  [[nodiscard]] const AnyKey& get() const noexcept { return key_; }

 private:
  AnyKey key_;
  void (*destroy_)(const void*) = nullptr;
};

/// What can be done with the keys of one type. These may run the user's `==` and copy constructor.
struct KeyType {
  bool (*are_equal)(const AnyKey&, const AnyKey&);
  OwnedKey (*copy)(const AnyKey&);
};

template <class Key>
inline constexpr KeyType key_type{[](const AnyKey& one, const AnyKey& other) {
                                    return one.hash == other.hash &&
                                           same_key(view_in<Key>(one), view_in<Key>(other));
                                  },
                                  OwnedKey::copy_of<Key>};

}  // namespace cachewright::detail
