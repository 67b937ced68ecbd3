#pragma once

// A receipt is a `Progress` that the store commits together with the changes. After a crash or a
// lost reply it tells whether they were stored, so that none is written twice. It is a list of
// numbers in the value format: the first, the last, whether it is of a retry, and for each refusal
// its number and the oldest that it had replaced.

#include <optional>
#include <string>
#include <vector>

#include "cachewright/codec/value_bytes.hpp"
#include "cachewright/ports/change_log.hpp"

namespace cachewright::detail {

[[nodiscard]] inline std::string receipt_for(const Progress& progress) {
  std::vector<std::int64_t> numbers{progress.first, progress.last, progress.is_of_retry ? 1 : 0};
  for (const Refusal& refusal : progress.refusals)
    numbers.insert(numbers.end(), {refusal.number, refusal.replaced_from});
  return encode_value(numbers);
}

/// The refused changes are to be tried again, which finds their reasons anew.
[[nodiscard]] inline std::optional<Progress> progress_in(std::string_view receipt) {
  const auto numbers = decode_value<std::vector<std::int64_t>>(receipt);
  if (!numbers || numbers->size() < 3) return std::nullopt;
  Progress progress{numbers->at(0), numbers->at(1), numbers->at(2) != 0};
  for (std::size_t at = 3; at + 1 < numbers->size(); at += 2) {
    progress.refusals.push_back(
        {numbers->at(at), Fate::waiting, "the store refused it", numbers->at(at + 1)});
  }
  return progress;
}

}  // namespace cachewright::detail
