#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cachewright/engine/engine.hpp"
#include "cachewright/ports/change_log.hpp"
#include "cachewright/write_behind/destination.hpp"
#include "cachewright/write_behind/options.hpp"

namespace cachewright::detail {

/// What writing behind needs of a store.
class FlushedStore : public Source {
 public:
  struct Replayed {
    bool has_changes = false;
    /// The number of a put that made the row while it lacked fields whose defaults only the store
    /// knows.
    std::optional<std::int64_t> lacks_defaults_since{};
  };

  [[nodiscard]] virtual Destination& destination() noexcept = 0;
  [[nodiscard]] virtual std::string text_of(const AnyKey& key) const = 0;

  /// Throws if the row could never be saved.
  [[nodiscard]] virtual std::string checked_bytes(const Row& row) = 0;

  /// Sets the row's node from its pending changes, if it has any. A put that lacks fields is laid
  /// over the changes before it, and those over the stored row. Throws `Undecodable`.
  virtual Replayed replay(Row& row, ChangeLog& log, const std::string& name) = 0;
};

/// The part of a `WriteBehind`'s writes that does not depend on its key and value types. Its
/// destructor makes the last flush.
class BehindWriter : public std::enable_shared_from_this<BehindWriter> {
 public:
  using BytesAt = std::function<std::string(FlushedStore&, std::size_t)>;
  using Edited = std::function<OwnedNode(const Node&)>;

  /// The source for the cache's engine: the store, with the journal in front of it.
  [[nodiscard]] static std::unique_ptr<Source> make_source(std::unique_ptr<FlushedStore> store,
                                                           std::shared_ptr<ChangeLog> log);

  /// For an engine with such a source.
  [[nodiscard]] static std::shared_ptr<BehindWriter> make(Engine& engine, FlushOptions options);

  virtual ~BehindWriter() = default;

  /// These three need a call that has a thread, and keep this writer alive until they end. A row
  /// without a node is an erase.
  virtual Procedure put(Call& call, Row row) = 0;
  virtual Procedure put_many(Call& call, std::vector<AnyKey> keys, BytesAt bytes_at) = 0;
  virtual Procedure update(Call& call, AnyKey key, Edited edited) = 0;

  /// It may go on after this writer is destroyed.
  virtual Procedure flush(Call& call, Deadline deadline, bool& is_flushed) = 0;
  [[nodiscard]] virtual std::uint32_t partition_of(const AnyKey& key) = 0;
  [[nodiscard]] virtual BacklogStats backlog() const = 0;
};

}  // namespace cachewright::detail
