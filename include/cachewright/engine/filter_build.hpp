#pragma once

#include <string>
#include <vector>

#include "cachewright/engine/engine.hpp"
#include "cachewright/engine/parts.hpp"

namespace cachewright::detail {

/// These two fill a new filter from `scan`, and put it in the old one's place. Writes add their
/// keys to both meanwhile. They return false if it was cleared, lost or overtaken by another build.
inline bool build_local_filter(KeyFilter& filter, FilterShape shape, KeyScan scan) {
  const auto bits = filter.begin(shape);
  scan([&](AnyKeys keys) {
    for (const AnyKey& key : keys) bits->add(key.hash);
    return true;
  });
  return filter.finish(bits);
}

inline bool build_shared_filter(Remote& remote, const RowType& type, FilterShape shape,
                                KeyScan scan) {
  const std::string token = random_token();
  Duration unsettled{0};
  remote.call([&](SharedTier& tier) { unsettled = tier.begin_filter(shape, token); });
  // A writer from before may die just after a commit that the scan would otherwise miss.
  sleep_for(unsettled);
  bool stands = true;
  scan([&](AnyKeys keys) {
    std::vector<std::string> texts;
    for (const AnyKey& key : keys) texts.push_back(type.text_of(key));
    remote.call([&](SharedTier& tier) { stands = tier.fill_filter(texts, token, false); });
    return stands;
  });
  remote.call([&](SharedTier& tier) { stands = tier.fill_filter({}, token, true); });
  return stands;
}

}  // namespace cachewright::detail
