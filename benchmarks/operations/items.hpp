#pragma once

// The rows of the cached table and of its twin, and the statements that a person would write.

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cachewright/cachewright.hpp"
#include "common/ledger.hpp"
#include "operations/plain_sql.hpp"

namespace bench::operations {

namespace cw = cachewright;

using Key = std::uint64_t;

inline constexpr std::size_t worker_count = 3;
inline const std::string cached_table = "items";
inline const std::string twin_table = "twin";

/// Only one worker writes a key, so the order of its changes is known.
inline std::size_t owner_of(Key key) {
  return key % worker_count;
}

/// An email that several rows may ask for, and so clash in the unique index. Each worker has its
/// own, so whether a write clashes never depends on another worker's timing.
inline std::string shared_email(Key key) {
  return "shared@worker" + std::to_string(owner_of(key));
}

/// The note that the trigger replaces in an inserted row.
inline const std::string blank_note = "blank";

struct Item {
  Key id = 0;
  std::int64_t version = 0;
  std::string name;
  std::string email;
  std::string note;
  std::int64_t edits = 0;  ///< An update adds one to what is stored.
  bool operator==(const Item&) const = default;

  /// A row that neither the unique index nor the trigger cares about.
  static Item of(Key id, std::int64_t version) {
    const std::string label = std::to_string(id) + '.' + std::to_string(version);
    return {id, version, "name " + label, label + "@example.org", "filled"};
  }

  /// Whether a writer could have made this row for `key`.
  [[nodiscard]] bool is_well_formed(Key key) const {
    const Item usual = of(key, version);
    return id == key && name == usual.name && (email == usual.email || email == shared_email(key));
  }

  [[nodiscard]] std::string as_sql() const {
    return '(' + std::to_string(id) + ", " + std::to_string(version) + ", '" + name + "', '" +
           email + "', '" + note + "', " + std::to_string(edits) + ')';
  }
};
CACHEWRIGHT_FIELDS(Item, id, version, name, email, note, edits)

using Items = std::map<Key, Item>;

inline const std::string item_columns = "id, version, name, email, note, edits";

/// Null stands for "no such row".
inline const Item* find_item(const Items& items, Key key) {
  const auto found = items.find(key);
  return found == items.end() ? nullptr : &found->second;
}

inline bool are_equal(const Item* one, const Item* other) {
  return one != nullptr && other != nullptr ? *one == *other : one == other;
}

inline std::string describe(const Item* item) {
  return item != nullptr ? item->as_sql() : "no row";
}

inline void create_items(PlainSql& sql, const std::string& table) {
  sql.run("CREATE TABLE " + table +
          " (id BIGINT UNSIGNED PRIMARY KEY, version BIGINT NOT NULL, name VARCHAR(40) NOT NULL,"
          " email VARCHAR(40) NOT NULL, note VARCHAR(40) NOT NULL, edits BIGINT NOT NULL)");
}

inline void insert_item(PlainSql& sql, const std::string& table, const Item& item) {
  sql.run("INSERT INTO " + table + " (" + item_columns + ") VALUES " + item.as_sql());
}

/// `from` is a table, and perhaps a `WHERE` clause.
inline Items select_items(PlainSql& sql, const std::string& from) {
  const std::string statement = "SELECT " + item_columns + " FROM " + from;
  Items items;
  for (const PlainSql::Row& row : sql.run(statement)) {
    const Key id = std::stoull(row[0]);
    items[id] = {id, std::stoll(row[1]), row[2], row[3], row[4], std::stoll(row[5])};
  }
  return items;
}

/// One write, which can be made through the cache or by plain SQL.
struct Change {
  enum class Kind : std::uint8_t { put, put_many, update, erase };
  static constexpr std::size_t kind_count = 4;

  [[nodiscard]] std::string describe() const {
    constexpr std::array names{"put", "put_many", "update", "erase"};
    std::string text = names.at(static_cast<std::size_t>(kind));
    for (const Item& row : rows) text += ' ' + row.as_sql();
    return text;
  }

  Kind kind;
  std::vector<Item> rows;  ///< Of an erased row, only the key and the version matter.
};

/// Makes the whole change, or returns false if the unique index refuses it.
inline bool change_by_sql(PlainSql& sql, const std::string& table, const Change& change) {
  const auto change_row = [&](const Item& row) {
    const std::string where = " WHERE id = " + std::to_string(row.id);
    const auto update = [&](const std::string& edits) {
      return sql.change("UPDATE " + table + " SET version = " + std::to_string(row.version) +
                        ", name = '" + row.name + "', email = '" + row.email + "', note = '" +
                        row.note + "', edits = " + edits + where);
    };
    if (change.kind == Change::Kind::erase) {
      sql.run("DELETE FROM " + table + where);
    } else if (change.kind == Change::Kind::update) {
      update("edits + 1");
    } else if (update(std::to_string(row.edits)) == 0) {
      insert_item(sql, table, row);
    }
  };
  sql.run("START TRANSACTION");
  try {
    for (const Item& row : change.rows) change_row(row);
    sql.run("COMMIT");
    return true;
  } catch (const SqlError& error) {
    sql.run("ROLLBACK");
    if (!error.is_duplicate()) throw;
    return false;
  }
}

}  // namespace bench::operations
