#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cachewright::detail {

/// What a store can tell about the changes that it gets, and so how they may be written behind.
struct WriteRules {
  /// Which of a row's changes may be left out. A put that is kept goes where the first of those
  /// that it replaces was.
  enum class Merging : std::uint8_t {
    free,            // No row affects another. A row's last erase and last put are enough.
    between_erases,  // Nothing is known. No put passes an erase.
    same_links,      // The same, and a put replaces only one that differs in `free_fields` alone.
    none,
  };

  Merging merging = Merging::between_erases;
  /// The fields that no constraint compares with other rows. Of another build's, nothing is known.
  std::vector<std::string> free_fields{};
  /// The fields that the store sets by itself, unless a write does.
  std::vector<std::string> self_set_fields{};
  /// Whether to repeat a batch could change the result.
  bool needs_receipt = false;
  /// Whether a put may store other values than it was given.
  bool puts_alter_rows = false;
  /// Whether an erase may change other rows of the same store.
  bool erases_reach_rows = false;
};

}  // namespace cachewright::detail
