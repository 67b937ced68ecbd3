#pragma once

#include <span>
#include <string>
#include <thread>
#include <vector>

#include "cachewright/core/transaction.hpp"
#include "cachewright/policy/engine.hpp"
#include "cachewright/policy/key_scan.hpp"

namespace cachewright::detail {

/// Fills a new filter from `scan`, and puts it in the old one's place. Writes add their keys to
/// both meanwhile. Returns false if it was cleared, lost or overtaken by another build.
template <class EngineType, class Scan>
bool build_filter(EngineType& engine, Scan& scan, const FilterOptions& options) {
  using Key = typename EngineType::Key;
  const FilterShape shape = shape_of(options);
  engine.home.require_here("this cache");
  require(UnitOfWork::current() == nullptr,
          "a filter cannot be built from a transaction's snapshot");
  require(!engine.options.write_without_remote,
          "a filter would miss the keys of writes made without the shared tier");
  constexpr std::size_t batch_size = 512;
  if constexpr (std::default_initializable<Key>) {
    require(!engine.identity_tag(Key{}), "a filter cannot serve keys that have several spellings");
  }
  if (!engine.remote) {
    const auto bits = engine.local.filter().begin(shape);
    for_each_batch<Key>(scan, batch_size, [&](std::span<const Key> keys) {
      for (const Key& key : keys) bits->add(hash_key(key));
      return true;
    });
    return engine.local.filter().finish(bits);
  }
  const std::string token = random_token();
  Duration unsettled{0};
  engine.remote->call([&](SharedTier& tier) { unsettled = tier.begin_filter(shape, token); });
  // A writer from before may die just after a commit that the scan would otherwise miss.
  std::this_thread::sleep_for(unsettled);
  bool stands = true;
  for_each_batch<Key>(scan, batch_size, [&](std::span<const Key> keys) {
    std::vector<std::string> texts;
    for (const Key& key : keys) texts.push_back(EngineType::text_of(key));
    engine.remote->call([&](SharedTier& tier) { stands = tier.fill_filter(texts, token, false); });
    return stands;
  });
  engine.remote->call([&](SharedTier& tier) { stands = tier.fill_filter({}, token, true); });
  return stands;
}

}  // namespace cachewright::detail
