#pragma once

#include <span>
#include <string>
#include <vector>

#include "cachewright/cache/key_scan.hpp"
#include "cachewright/codec/key_text.hpp"
#include "cachewright/engine/targets.hpp"
#include "cachewright/ports/rows.hpp"

namespace cachewright::detail {

/// Each returns `use(targets)`, for one of the ways in which a caller names them.
template <class Key>
struct NamedTargets {
  template <class Use>
  static decltype(auto) key(const Key& one, Use use) {
    const AnyKey any = any_key(one);
    return use(Targets{{&any, 1}});
  }

  template <class Keys, class Use>
  static decltype(auto) keys(const Keys& many, Use use) {
    return with_span<Key>(many, [&](std::span<const Key> all) -> decltype(auto) {
      const std::vector<AnyKey> any = any_keys(all);
      return use(Targets{any});
    });
  }

  template <class Use>
  static decltype(auto) tags(std::span<const Tag> many, Use use) {
    std::vector<std::string> names;
    for (const Tag& tag : many) check_key_size(names.emplace_back(tag.name), "a tag");
    return use(Targets{.tags = names});
  }
};

}  // namespace cachewright::detail
