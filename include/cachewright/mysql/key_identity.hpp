#pragma once

#include <memory>
#include <vector>

#include "cachewright/mysql/collation.hpp"

namespace cachewright::detail::mysql {

/// Tells which keys a table calls equal.
class KeyIdentity {
 public:
  KeyIdentity() = default;

  KeyIdentity(Database& database, const std::vector<Column>& key) {
    for (const Column& column : key) {
      const bool is_text = column.family == Family::text || column.family == Family::enumeration;
      parts_.push_back({is_text ? std::make_shared<Collation>(database, column) : nullptr,
                        column.family == Family::uuid});
    }
  }

  /// Whether some different keys are equal.
  [[nodiscard]] bool is_loose() const noexcept {
    return std::ranges::any_of(parts_, [](const Part& part) {
      return part.is_uuid || (part.collation && !part.collation->is_exact());
    });
  }

  /// For a part that is text.
  [[nodiscard]] bool is_padded(std::size_t part) const noexcept {
    return parts_[part].collation->is_padded();
  }

  /// The same for exactly those keys that are equal.
  [[nodiscard]] std::string of(const Cells& key) const {
    std::string identity;
    for (std::size_t part = 0; part < key.size(); ++part) {
      std::string text = exact_text(key[part]);
      if (const auto& collation = parts_[part].collation; collation && !collation->is_exact()) {
        text = collation->weight_of(std::move(text));
      } else if (parts_[part].is_uuid) {  // The server takes either letter case, and skips hyphens.
        text = lowercase(text);
        std::erase(text, '-');
      }
      write_bytes(identity, text);
    }
    return identity;
  }

 private:
  struct Part {
    std::shared_ptr<Collation> collation;  // If it is text.
    bool is_uuid;
  };

  std::vector<Part> parts_;
};

}  // namespace cachewright::detail::mysql
