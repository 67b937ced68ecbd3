#pragma once

// What the engine needs of a cache's types and of its loader. It never looks inside a key or a
// value. All of these may run user code, and throw what that throws: hold no lock.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "cachewright/core/time.hpp"
#include "cachewright/local/node.hpp"
#include "cachewright/runtime/procedure.hpp"

namespace cachewright {

/// Names a group of one cache's entries, so that they can be invalidated together.
struct Tag {
  std::string name;
};

namespace detail {

class Call;
class UnitOfWork;

/// When the wait for a `Reply` ends without one.
struct ReplyLimits {
  Duration timeout;
  std::stop_token stop{};  // Fires when the cache is being destroyed.
};

/// How a procedure waits for user code.
struct Waiting {
  Call& call;
  const ReplyLimits& limits;
};

/// A row on its way into the cache.
struct Row {
  AnyKey key;
  Conditions conditions{};  // Its node is made with these.
  OwnedNode node{};
};

/// The key and value types of one cache, and the user's functions of them.
class RowType {
 public:
  virtual ~RowType() = default;

  /// The entry for "no such row".
  [[nodiscard]] virtual OwnedNode make_absence(const Row& row) const = 0;

  /// These four only where keys and values have a form outside this process. What does not parse or
  /// decode gives nothing.
  [[nodiscard]] virtual std::string text_of(const AnyKey& key) const = 0;
  [[nodiscard]] virtual OwnedKey parse(std::string_view text) const = 0;
  [[nodiscard]] virtual std::string encode(const Node& node) const = 0;
  [[nodiscard]] virtual OwnedNode decode(const Row& row, std::string_view bytes) const = 0;

  /// Each only where the cache has the option.
  [[nodiscard]] virtual std::size_t weight_of(const Row& row) const = 0;
  [[nodiscard]] virtual Duration ttl_for(const Row& row) const = 0;
  [[nodiscard]] virtual std::vector<Tag> tags_for(const AnyKey& key) const = 0;
  [[nodiscard]] virtual std::optional<std::string> identity(const AnyKey& key) const = 0;
};

/// Where rows come from.
class Source {
 public:
  /// Takes keys that have changed, and whether everything has.
  using OnChange = std::function<void(AnyKeys, bool)>;

  virtual ~Source() = default;

  /// Sets each row's node. It gets more than one only if it `can_batch`. If it `is_async` it never
  /// blocks, and otherwise it never suspends.
  virtual Procedure load(Waiting waiting, std::span<Row* const> rows) = 0;
  [[nodiscard]] virtual bool can_batch() const noexcept = 0;
  [[nodiscard]] virtual bool is_async() const noexcept = 0;

  /// See `ReadableStoreOf`.
  [[nodiscard]] virtual bool has_identity() const noexcept { return false; }
  virtual std::optional<std::string> identity(const AnyKey& /*key*/) { return std::nullopt; }

  /// Null if the source cannot tell of changes. Otherwise it does, until the result is destroyed.
  virtual std::shared_ptr<void> listen(const OnChange& /*on_change*/) { return nullptr; }

  /// If it has a change that is newer than anything in the shared tier or the store, sets the row's
  /// node and returns true.
  virtual bool load_pending(Row& /*row*/) { return false; }
  [[nodiscard]] virtual bool has_journal() const noexcept { return false; }

  /// Around a `write`, in which the user changes the store. The second is only if that returns.
  /// They may block if it has a journal.
  virtual Procedure before_write(Call& /*call*/, UnitOfWork& /*unit*/, AnyKeys /*keys*/) {
    return {};
  }
  virtual void after_write(UnitOfWork& /*unit*/, AnyKeys /*keys*/) {}
};

}  // namespace detail
}  // namespace cachewright
