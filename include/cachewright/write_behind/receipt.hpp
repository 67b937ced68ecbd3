#pragma once

// A receipt is a `Progress` that the store commits together with the changes. After a crash or a
// lost reply it tells whether they were stored, so that none is written twice. It is a list of
// numbers in the value format: the first, the last, and those that were refused.

#include <optional>
#include <string>
#include <vector>

#include "cachewright/codec/value_bytes.hpp"
#include "cachewright/core/change_log.hpp"

namespace cachewright::detail {

[[nodiscard]] inline std::string receipt_for(const Progress& progress) {
  std::vector<std::int64_t> numbers{progress.first, progress.last};
  for (const Refusal& refusal : progress.refusals) numbers.push_back(refusal.number);
  return encode_value(numbers);
}

/// The refused changes are to be tried again, which finds their reasons anew.
[[nodiscard]] inline std::optional<Progress> progress_in(std::string_view receipt) {
  const auto numbers = decode_value<std::vector<std::int64_t>>(receipt);
  if (!numbers || numbers->size() < 2) return std::nullopt;
  Progress progress{numbers->at(0), numbers->at(1)};
  for (const std::int64_t number : std::span{*numbers}.subspan(2))
    progress.refusals.push_back({number, Fate::waiting, "the store refused it"});
  return progress;
}

}  // namespace cachewright::detail
