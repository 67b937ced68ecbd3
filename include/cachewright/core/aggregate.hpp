#pragma once

// Finds out whether a list names every member of an aggregate. C++23 cannot name members, but it
// can count them: an aggregate takes one initialiser for each base, and then one for each member.

#include <cstddef>
#include <type_traits>
#include <utility>

namespace cachewright::detail {

template <class T, class Derived>
concept ProperBaseOf = std::is_base_of_v<T, Derived> && !std::is_same_v<T, Derived>;

struct AnyMember {
  template <class T>
  operator T() const;
};

template <class Derived>
struct AnyBase {
  template <ProperBaseOf<Derived> T>
  operator T() const;
};

template <class T, std::size_t>
using Repeated = T;

/// Whether `T` can be initialised from `count` values of type `Initialiser`.
template <class T, class Initialiser, std::size_t... Index>
constexpr bool takes(std::index_sequence<Index...> /*count*/) {
  return requires { T{Repeated<Initialiser, Index>{}...}; };
}

template <class T, std::size_t Known = 0>
constexpr std::size_t base_count() {
  if constexpr (takes<T, AnyBase<T>>(std::make_index_sequence<Known + 1>{})) {
    return base_count<T, Known + 1>();
  } else {
    return Known;
  }
}

template <class T, class List>
constexpr bool has_unlisted_member();

/// Converts to those bases of `Derived` whose members `List` covers.
template <class Derived, class List>
struct ListedBase {
  template <class T>
    requires ProperBaseOf<T, Derived> && (!has_unlisted_member<T, List>())
  operator T() const;
};

/// `List::count_in<Class>` is how many initialisers the listed members of `Class` take. False for
/// what is not an aggregate, since nothing is known of that.
template <class T, class List>
constexpr bool has_unlisted_member() {
  if constexpr (std::is_aggregate_v<T>) {
    constexpr std::size_t bases = base_count<T>();
    return takes<T, AnyMember>(
               std::make_index_sequence<bases + List::template count_in<T> + 1>{}) ||
           (bases > 0 && !takes<T, ListedBase<T, List>>(std::make_index_sequence<bases>{}));
  } else {
    return false;
  }
}

/// An array takes an initialiser for each element.
template <class Member>
inline constexpr std::size_t initialisers_of = 1;

template <class Member>
  requires std::is_array_v<Member>
inline constexpr std::size_t initialisers_of<Member> =
    std::extent_v<Member> * initialisers_of<std::remove_extent_t<Member>>;

}  // namespace cachewright::detail
