#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cachewright/core/error.hpp"
#include "cachewright/ports/change_log.hpp"

namespace cachewright::detail {

/// This build cannot decode a change.
class Undecodable : public InvalidArgument {
 public:
  Undecodable(const std::string& part, bool by_codec)
      : InvalidArgument{by_codec ? "the codec refuses the " + part
                                 : "the " + part + " does not fit this build's type"},
        may_be_transient{by_codec} {}

  bool may_be_transient;
};

/// The store, as the flusher sees it: it takes changes in their encoded form. For one thread at a
/// time. Calls throw what the store throws.
class Destination {
 public:
  /// Erases, or else puts that lack the same fields.
  using Run = std::span<const Change* const>;

  struct Abilities {
    bool has_transactions;
    bool saves_many;
    bool erases_many;
    bool writes_each;
  };

  virtual ~Destination() = default;

  [[nodiscard]] virtual Abilities abilities() const noexcept = 0;

  /// Asks the store for its current rules.
  [[nodiscard]] virtual WriteRules ask_rules() = 0;

  /// The names of the fields that the change has, if it lacks some, and otherwise nothing. Throws
  /// `Undecodable`.
  [[nodiscard]] virtual std::string inspect(const Change& change) = 0;

  /// Whether the store answers a read of the change's key.
  [[nodiscard]] virtual bool can_load(const Change& change) noexcept = 0;

  virtual void transaction(const std::function<void()>& work) = 0;

  /// With one call of the store, or two for a put that lacks fields.
  virtual void write(Run run) = 0;

  /// In a transaction: goes on past the changes that fail, and returns the failure of each, or
  /// null.
  [[nodiscard]] virtual std::vector<std::exception_ptr> write_each(Run run) = 0;

  /// In a transaction: keeps the bytes in the store, in place of the journal's last.
  virtual void keep_receipt(const std::string& journal, const std::string& bytes) = 0;
  [[nodiscard]] virtual std::optional<std::string> receipt(const std::string& journal) = 0;
};

}  // namespace cachewright::detail
