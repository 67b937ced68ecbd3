#pragma once

#include <array>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "cachewright/core/aggregate.hpp"

/// Lists the members of `Type` that make up a value or key. Write it in `Type`'s namespace. The
/// names identify the fields in encoded values and are the default column names. Up to 256.
///
/// For an aggregate it does not compile unless each member is here or in `CACHEWRIGHT_LEFT_OUT`.
#define CACHEWRIGHT_FIELDS(Type, ...)                                                             \
  [[maybe_unused]] constexpr auto cachewright_fields(std::type_identity<Type>) {                  \
    constexpr auto all = std::make_tuple(CACHEWRIGHT_EACH(CACHEWRIGHT_FIELD, Type, __VA_ARGS__)); \
    static_assert(                                                                                \
        ::cachewright::detail::lists_every_member<Type>(all),                                     \
        "CACHEWRIGHT_FIELDS must list each member of " #Type                                      \
        " once; name those that are not to be stored in a CACHEWRIGHT_LEFT_OUT before it");       \
    return all;                                                                                   \
  }

/// Names members of `Type` that are neither stored nor part of a key. A value from Redis, a journal
/// or a table has their defaults. Write it before `CACHEWRIGHT_FIELDS`.
#define CACHEWRIGHT_LEFT_OUT(Type, ...)                                               \
  [[maybe_unused]] constexpr auto cachewright_left_out(std::type_identity<Type>) {    \
    return std::array{CACHEWRIGHT_EACH(CACHEWRIGHT_INITIALISERS, Type, __VA_ARGS__)}; \
  }

/// Lists an enum's enumerators, so that it maps by name to an `ENUM` or text column.
#define CACHEWRIGHT_ENUM(Type, ...)                                                   \
  [[maybe_unused]] constexpr auto cachewright_enumerators(std::type_identity<Type>) { \
    return std::array{CACHEWRIGHT_EACH(CACHEWRIGHT_ENUMERATOR, Type, __VA_ARGS__)};   \
  }

#define CACHEWRIGHT_FIELD(Type, name) ::cachewright::detail::field(#name, &Type::name)
#define CACHEWRIGHT_INITIALISERS(Type, name) \
  std::make_pair(std::string_view{#name},    \
                 ::cachewright::detail::initialisers_of<decltype(Type::name)>)
#define CACHEWRIGHT_ENUMERATOR(Type, name) std::make_pair(std::string_view{#name}, Type::name)

// A macro cannot call itself, so each step leaves a call for the next of 256 rescans to expand.
#define CACHEWRIGHT_EACH(...) CACHEWRIGHT_SCAN256(CACHEWRIGHT_STEP(__VA_ARGS__))
#define CACHEWRIGHT_STEP(apply, Type, first, ...) \
  apply(Type, first) __VA_OPT__(, CACHEWRIGHT_AGAIN CACHEWRIGHT_PARENS(apply, Type, __VA_ARGS__))
#define CACHEWRIGHT_AGAIN() CACHEWRIGHT_STEP
#define CACHEWRIGHT_PARENS ()
#define CACHEWRIGHT_SCAN256(...) \
  CACHEWRIGHT_SCAN64(CACHEWRIGHT_SCAN64(CACHEWRIGHT_SCAN64(CACHEWRIGHT_SCAN64(__VA_ARGS__))))
#define CACHEWRIGHT_SCAN64(...) \
  CACHEWRIGHT_SCAN16(CACHEWRIGHT_SCAN16(CACHEWRIGHT_SCAN16(CACHEWRIGHT_SCAN16(__VA_ARGS__))))
#define CACHEWRIGHT_SCAN16(...) \
  CACHEWRIGHT_SCAN4(CACHEWRIGHT_SCAN4(CACHEWRIGHT_SCAN4(CACHEWRIGHT_SCAN4(__VA_ARGS__))))
#define CACHEWRIGHT_SCAN4(...) CACHEWRIGHT_SCAN(CACHEWRIGHT_SCAN(CACHEWRIGHT_SCAN(__VA_ARGS__)))
#define CACHEWRIGHT_SCAN(...) __VA_ARGS__

namespace cachewright::detail {

template <class Owner, class Member>
struct Field {
  using Type = Member;
  std::string_view name;
  Member Owner::* member;
};

template <class Owner, class Member>
constexpr Field<Owner, Member> field(std::string_view name, Member Owner::* member) {
  return {name, member};
}

/// Each one's name, and how many initialisers it takes.
template <class T>
constexpr auto left_out_of() {
  if constexpr (requires { cachewright_left_out(std::type_identity<T>{}); }) {
    return cachewright_left_out(std::type_identity<T>{});
  } else {
    return std::array<std::pair<std::string_view, std::size_t>, 0>{};
  }
}

template <class T>
constexpr std::size_t left_out_count() {
  std::size_t count = 0;
  for (const auto& member : left_out_of<T>()) count += member.second;
  return count;
}

/// The members of `T` that are accounted for. `Owners` has the class that declares each field.
template <class T, class... Owners>
struct MemberList {
  template <class Class>
  static constexpr std::size_t count_in =
      (left_out_count<T>() + ... + std::size_t{std::is_same_v<Owners, Class>});
};

template <class T, class... Owners, class... Members>
constexpr bool lists_every_member(const std::tuple<Field<Owners, Members>...>& fields) {
  constexpr auto left_out = left_out_of<T>();
  std::array<std::string_view, sizeof...(Owners) + left_out.size()> names{};
  std::size_t count = 0;
  std::apply([&](const auto&... each) { ((names[count++] = each.name), ...); }, fields);
  for (const auto& member : left_out) names[count++] = member.first;
  for (std::size_t at = 0; at < names.size(); ++at) {
    for (std::size_t earlier = 0; earlier < at; ++earlier) {
      if (names[earlier].size() == names[at].size() && names[earlier] == names[at]) return false;
    }
  }
  return !has_unlisted_member<T, MemberList<T, Owners...>>();
}

template <class T>
concept HasFields = requires { cachewright_fields(std::type_identity<T>{}); };

template <class T>
concept HasEnumerators = requires { cachewright_enumerators(std::type_identity<T>{}); };

template <HasFields T>
inline constexpr auto fields_of = cachewright_fields(std::type_identity<T>{});

template <HasFields T>
inline constexpr std::size_t field_count = std::tuple_size_v<decltype(fields_of<T>)>;

template <HasFields T, class Visit>
constexpr void for_each_field(Visit&& visit) {
  std::apply([&](const auto&... each) { (visit(each), ...); }, fields_of<T>);
}

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;

template <template <class...> class Template, class... Arguments>
inline constexpr bool is_a<Template<Arguments...>, Template> = true;

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };  // NOLINT(modernize-type-traits)

/// A tuple, pair, array or type with a field list.
template <class T>
concept Composite = TupleLike<T> || HasFields<T>;

/// References to the parts of a composite, in order.
template <class T>
  requires Composite<std::remove_const_t<T>>
constexpr auto parts_of(T& whole) {
  using Plain = std::remove_const_t<T>;
  if constexpr (HasFields<Plain>) {
    return std::apply([&](const auto&... each) { return std::tie(whole.*each.member...); },
                      fields_of<Plain>);
  } else {
    return std::apply([](auto&... each) { return std::tie(each...); }, whole);
  }
}

template <class T, class Visit>
constexpr void for_each_part(T& whole, Visit&& visit) {
  std::apply([&](auto&... each) { (visit(each), ...); }, parts_of(whole));
}

/// Whether `Trait<Part>::value` holds for every part of the composite `T`.
template <template <class> class Trait, Composite T>
constexpr bool every_part() {
  return []<class... Parts>(std::type_identity<std::tuple<Parts&...>>) {
    return (Trait<std::remove_const_t<Parts>>::value && ...);
  }(std::type_identity<decltype(parts_of(std::declval<T&>()))>{});
}

}  // namespace cachewright::detail
