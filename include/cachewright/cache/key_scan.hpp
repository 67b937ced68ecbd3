#pragma once

#include <algorithm>
#include <concepts>
#include <functional>
#include <ranges>
#include <span>
#include <vector>

#include "cachewright/ports/store.hpp"

namespace cachewright {

/// Any range of keys that is not itself a key.
template <class Range, class Key>
concept RangeOf = std::ranges::input_range<Range> && !std::convertible_to<Range, Key> &&
                  std::constructible_from<Key, std::ranges::range_reference_t<Range>> &&
                  !std::same_as<std::ranges::range_value_t<Range>, char>;

/// Reads keys when it is asked to: a function that returns a range of them, or something whose
/// `scan_keys(visit)` calls `visit` with vectors of keys until it returns false, as a table does.
template <class Scan, class Key>
concept KeyScanOf =
    requires(Scan& scan) {
      { scan() } -> RangeOf<Key>;
    } ||
    requires(detail::Unwrapped<Scan> scan,
             const std::function<bool(const std::vector<Key>&)>& visit) { scan.scan_keys(visit); };

namespace detail {

template <class Key, class Keys>
[[nodiscard]] std::vector<Key> to_vector(const Keys& keys) {
  std::vector<Key> copies;
  if constexpr (std::ranges::sized_range<const Keys>)
    copies.reserve(static_cast<std::size_t>(std::ranges::size(keys)));
  for (const auto& key : keys) copies.emplace_back(key);
  return copies;
}

/// Returns `use(span)`. The keys are copied only if they have to be.
template <class Key, class Keys, class Use>
decltype(auto) with_span(const Keys& keys, Use use) {
  if constexpr (std::constructible_from<std::span<const Key>, const Keys&>) {
    return use(std::span<const Key>{keys});
  } else {
    return use(to_vector<Key>(keys));
  }
}

/// Calls `visit` with up to `size` keys at a time, until it returns false.
template <class Key, class Scan, class Visit>
void for_each_batch(Scan& scan, std::size_t size, Visit visit) {
  std::vector<Key> batch;
  bool goes_on = true;
  const auto take = [&](auto&& keys) {
    for (const auto& key : keys) {
      batch.emplace_back(key);
      if (batch.size() < size) continue;
      goes_on = visit(std::span<const Key>{batch});
      batch.clear();
      if (!goes_on) break;
    }
    return goes_on;
  };
  if constexpr (RangeOf<Scan, Key>) {
    take(scan);
  } else if constexpr (std::invocable<Scan&>) {
    take(scan());
  } else {
    unwrap(scan).scan_keys([&](const std::vector<Key>& page) { return take(page); });
  }
  if (!batch.empty()) visit(std::span<const Key>{batch});
}

}  // namespace detail
}  // namespace cachewright
