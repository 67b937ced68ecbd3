#pragma once

#include <memory>
#include <vector>

#include "cachewright/mysql/collation.hpp"

namespace cachewright::detail::mysql {

/// A key's part, as it stands in the key's text.
[[nodiscard]] inline std::string exact_text(const Cell& cell) {
  if (const auto* text = std::get_if<std::string>(&cell)) return *text;
  if (const auto* blob = std::get_if<Blob>(&cell)) return blob->bytes;
  if (const auto* number = std::get_if<std::int64_t>(&cell)) return std::to_string(*number);
  return std::to_string(std::get<std::uint64_t>(cell));
}

/// Tells which keys a table calls equal.
class KeyIdentity {
 public:
  KeyIdentity() = default;

  KeyIdentity(Database& database, const std::vector<Column>& key) {
    for (const Column& column : key) {
      const bool is_text = column.family == Family::text || column.family == Family::enumeration;
      collations_.push_back(is_text ? std::make_shared<Collation>(database, column) : nullptr);
    }
  }

  /// Whether some different keys are equal.
  [[nodiscard]] bool is_loose() const noexcept {
    return std::ranges::any_of(collations_,
                               [](const auto& each) { return each && !each->is_exact(); });
  }

  /// For a part that is text.
  [[nodiscard]] bool is_padded(std::size_t part) const noexcept {
    return collations_[part]->is_padded();
  }

  /// The same for exactly those keys that are equal.
  [[nodiscard]] std::string of(const Cells& key) const {
    std::string identity;
    for (std::size_t part = 0; part < key.size(); ++part) {
      const auto* text = std::get_if<std::string>(&key[part]);
      if (text != nullptr && collations_[part] && !collations_[part]->is_exact()) {
        write_bytes(identity, collations_[part]->weight_of(*text));
      } else {
        write_bytes(identity, exact_text(key[part]));
      }
    }
    return identity;
  }

 private:
  std::vector<std::shared_ptr<Collation>> collations_;  // For each part that is text.
};

}  // namespace cachewright::detail::mysql
