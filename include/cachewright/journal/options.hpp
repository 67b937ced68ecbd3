#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace cachewright {

/// What an acknowledged write survives.
enum class Durability : std::uint8_t {
  power_cut,      ///< Each write waits for the disk. Concurrent writes share the wait.
  process_crash,  ///< Much faster, but a power cut may lose the last writes.
};

/// One of `count` disjoint sets of keys, each written by a journal of its own.
struct Partition {
  std::uint32_t index = 0;
  std::uint32_t count = 1;
};

struct JournalOptions {
  Durability durability = Durability::power_cut;
  /// The most that the file may grow to. When it is full, writes wait for the flusher.
  std::uint64_t max_bytes = std::uint64_t{4} << 30;
  Partition partition{};
  /// Ousts any journal that claims the same keys on the shared tier. What it holds is abandoned.
  bool take_over = false;
};

/// A change in a journal, for inspection.
struct JournalRow {
  std::string key;                         ///< The key's text.
  std::optional<std::string> value;        ///< The encoded value; none for an erase.
  std::optional<std::string> rejection{};  ///< Why it is a dead letter; none if it is pending.
  bool is_superseded = false;            ///< A dead letter whose key has been written again since.
  std::optional<std::string> failure{};  ///< Why a pending row has been set aside, if it has.
};

}  // namespace cachewright
