#pragma once

// What every source reports, whether it reads the binlog or messages.

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cachewright/core/time.hpp"

namespace cachewright::detail::cdc {

/// One column of a row image, as its source spells it. The bytes are the source's.
struct Field {
  enum class Form : std::uint8_t {
    missing,  // Left out of the image.
    null,
    number,          // Decimal digits.
    text,            // UTF-8; base64 if the column is not text.
    canal_text,      // Also numbers, an ENUM's position, and bytes as ISO 8859-1.
    base64_bytes,    // These two are known from a message's own schema.
    base64_integer,  // Big-endian, in two's complement.
    stored_text,     // In the column's character set.
    little_endian,
    big_endian,
    opaque,
  };

  Form form = Form::missing;
  std::string_view bytes{};

  bool operator==(const Field&) const = default;
};

/// The columns of one table that the rules use, and so the only ones that a source decodes.
struct Interest {
  std::vector<std::string> names;
  std::vector<std::size_t> ordinals;  // From 0.

  // Of the whole table, where they are known.
  std::string database{};
  std::string name{};
  std::vector<std::string> all_columns{};
  std::vector<std::string> primary_key{};
};

/// One field for each column of the interest.
using Image = std::span<const Field>;

struct RowChange {
  enum class Kind : std::uint8_t { insert, update, erase };

  Kind kind;
  Image before;  // Not for an insert.
  Image after;   // Not for an erase. What an update left alone is copied from `before`.
  bool needs_full_image = false;  // The source cannot tell which columns the binlog left out.
};

using WallClock = std::chrono::system_clock;

class ChangeSink {
 public:
  /// Null if the table's rows do not matter. An empty `database` stands for any.
  virtual std::shared_ptr<const Interest> interest_in(std::string_view database,
                                                      std::string_view table) = 0;
  /// Every table whose rows matter, for a row that does not say which table it is of.
  virtual std::vector<std::shared_ptr<const Interest>> interests() { return {}; }
  /// Whether the rules' database is known to have such a table, whether or not it matters.
  virtual bool has_table(std::string_view /*name*/) { return false; }
  virtual void on_row(const Interest& table, const RowChange& change) = 0;
  /// DDL, or a change in statement format. `default_database` is empty if it is not known.
  virtual void on_statement(std::string_view sql, std::string_view default_database) = 0;
  /// Rows of `table`, or with null of any table, may have changed.
  virtual void on_doubt(const Interest* table, const std::string& cause) = 0;
  /// A message that changes nothing, such as a tombstone or a heartbeat.
  virtual void on_no_change() = 0;
  /// When the server made the change being reported, in milliseconds since 1970.
  virtual void on_time(std::int64_t milliseconds) = 0;

  /// Whether some cache has no shared tier, so that no other process can invalidate it.
  [[nodiscard]] virtual bool has_private_cache() const { return false; }
  [[nodiscard]] virtual bool has_shared_tier() const { return true; }
  /// Changes may have gone to another process's consumer, which cannot reach private caches.
  virtual void on_private_doubt(const std::string& /*cause*/) {}
  /// The source resumes at a position with which this mark was stored. See `keep_mark`.
  virtual void on_resume(std::string_view /*mark*/) {}

 protected:
  ~ChangeSink() = default;
};

/// Where changes come from.
class ChangeSource {
 public:
  enum class Flow : std::uint8_t { delivered, idle, ended };

  ChangeSource() = default;
  ChangeSource(const ChangeSource&) = delete;
  ChangeSource& operator=(const ChangeSource&) = delete;
  virtual ~ChangeSource() = default;

  /// Reports a bounded amount, waiting up to `wait` for it. After an `Error`, the next call
  /// reconnects and loses nothing.
  virtual Flow poll(ChangeSink& sink, Duration wait) = 0;

  /// All that was reported has been applied. Unless `is_last`, recording that may be put off.
  virtual void acknowledge(bool is_last) = 0;

  /// Whether `TRUNCATE` and DDL may go unreported, so that the consumer must check the tables
  /// itself.
  [[nodiscard]] virtual bool may_omit_statements() const { return false; }

  /// Takes a digest of those tables' state, to store with the next acknowledgement.
  virtual void keep_mark(const std::string& /*mark*/) {}
};

}  // namespace cachewright::detail::cdc
