#pragma once

#include <charconv>

#include "cachewright/cachewright.hpp"
#include "cachewright/codec/stable_hash.hpp"
#include "text_file.hpp"

namespace tool {

struct Trace {
  std::vector<std::uint64_t> requests;  ///< Keys are numbered from 0 in order of appearance.
  std::size_t distinct = 0;
  double share = 1;  ///< Of all keys, if a cache recorded it.
};

/// Replaces each hash by its number, so that nothing depends on how the keys were spelt.
inline std::size_t renumber(std::vector<std::uint64_t>& requests) {
  std::vector<std::uint64_t> keys;
  std::vector<std::uint32_t> places(std::bit_ceil(requests.size() * 3 / 2 + 1));  // Numbers from 1.
  const std::size_t mask = places.size() - 1;
  for (std::uint64_t& request : requests) {
    std::size_t at = request & mask;
    while (places[at] != 0 && keys[places[at] - 1] != request) at = (at + 1) & mask;
    if (places[at] == 0) {
      keys.push_back(request);
      places[at] = static_cast<std::uint32_t>(keys.size());
    }
    request = places[at] - 1;
  }
  return keys.size();
}

/// Reads one key a line. Keys may be any text; titles above a column of numbers are skipped.
inline Trace read_trace(const std::string& path) {
  Trace trace;
  std::size_t leading_texts = 0;
  std::size_t texts = 0;
  for_each_line(read_text(path), [&](std::string_view line) {
    if (line.starts_with(cachewright::trace_header)) {
      line.remove_prefix(cachewright::trace_header.size());
      const char* const end = std::to_address(line.end());
      if (std::from_chars(std::to_address(line.begin()), end, trace.share).ptr == end &&
          trace.share >= 1e-9 && trace.share <= 1)
        return;
      throw std::runtime_error{path +
                               ": the share in its first line is not a number above 0 and up to 1"};
    }
    if (line.size() > 1 && line.front() == '"' && line.back() == '"')
      line = line.substr(1, line.size() - 2);
    if (line.empty()) return;
    if (!std::ranges::all_of(
            line, [](char each) { return (each >= '0' && each <= '9') || each == '-'; })) {
      leading_texts += texts++ == trace.requests.size() ? 1U : 0U;
    }
    trace.requests.push_back(cachewright::detail::stable_hash(line));
  });
  if (trace.requests.empty()) throw std::runtime_error{path + " holds no keys"};
  if (texts == leading_texts && 2 * texts < trace.requests.size()) {
    trace.requests.erase(trace.requests.begin(),
                         trace.requests.begin() + static_cast<std::ptrdiff_t>(texts));
  }
  trace.distinct = renumber(trace.requests);
  return trace;
}

/// The misses of the real cache, from cold.
template <class Eviction>
std::uint64_t misses_in(const std::vector<std::uint64_t>& requests, std::size_t capacity) {
  cachewright::ManualClock clock;
  cachewright::LocalCache<std::uint64_t, char, Eviction> cache{
      {.capacity = capacity, .ttl = cachewright::never, .clock = &clock}};
  for (const std::uint64_t key : requests) {
    if (!cache.get(key)) cache.put(key, 'x');
  }
  return cache.stats().misses;
}

}  // namespace tool
