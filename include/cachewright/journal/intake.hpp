#pragma once

// The newest changes, in a small append-only file beside the journal and in memory. A commit to
// SQLite writes several pages; a record here is one short write into space that is already
// allocated. The journal takes the changes over in bulk, and the file starts again.
//
// A record is a checksum and a payload of one or more changes. The checksum is seeded with the
// epoch, which the journal replaces as it takes the changes over, so older records no longer count.

#include <sqlite3.h>

#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "cachewright/codec/stable_hash.hpp"
#include "cachewright/codec/wire.hpp"
#include "cachewright/core/change_log.hpp"
#include "cachewright/journal/sqlite.hpp"

namespace cachewright::detail {

using ChangeGroups = std::span<const std::span<const Change>>;

class Intake {
 public:
  /// Reads what the file holds of `epoch`, numbering the changes on from `sequence`.
  Intake(const std::string& path, std::size_t size, bool syncs, std::uint64_t epoch,
         std::int64_t& sequence)
      : file_{path}, syncs_{syncs}, size_{size}, epoch_{epoch} {
    const std::string bytes = file_.read_all();
    WireReader in{bytes};
    std::uint64_t checksum = 0;
    for (std::string_view payload; in.head(Kind::natural, checksum) && in.bytes(payload) &&
                                   checksum == stable_hash(payload, epoch_);) {
      replay(payload, sequence);
    }
    allocated_ = bytes.size();
    seal();  // Nothing may follow a torn record until the epoch has changed.
  }

  /// The last change to each row, in the order of their first changes.
  [[nodiscard]] const std::vector<Change>& changes() const noexcept { return changes_; }

  [[nodiscard]] const Change* find(const std::string& row) const {
    const auto found = index_.find(row);
    return found == index_.end() ? nullptr : &changes_[found->second];
  }

  /// Returns false, having done nothing, if the changes do not fit.
  bool append(ChangeGroups groups, std::int64_t& sequence) {
    if (!encode(groups) || end_ + record_.size() > size_) return false;
    // Writing within the file's size lets a sync skip the file system's own journal.
    for (; allocated_ < end_ + record_.size(); allocated_ += sqlite::File::max_write) {
      file_.write(allocated_, std::string(sqlite::File::max_write, '\0'));
    }
    file_.write(end_, record_);
    if (syncs_) file_.sync();
    end_ += record_.size();
    for (const auto group : groups) {
      for (const Change& change : group) keep(change, ++sequence);
    }
    return true;
  }

  /// Takes nothing more until `restart`.
  void seal() noexcept { end_ = size_; }

  /// Once the journal has the changes, and the new epoch.
  void restart(std::uint64_t epoch) noexcept {
    epoch_ = epoch;
    end_ = 0;
    changes_.clear();
    index_.clear();
  }

  void remove_file() noexcept { file_.remove(); }

 private:
  bool encode(ChangeGroups groups) {
    payload_.clear();
    for (const auto group : groups) {
      for (const Change& change : group) {
        const std::size_t bytes =
            change.row.size() + change.key.size() + (change.value ? change.value->size() : 0);
        if (payload_.size() + bytes + 64 > sqlite::File::max_write) return false;
        write_bytes(payload_, change.row);
        write_bytes(payload_, change.key);
        change.value ? write_bytes(payload_, *change.value) : write_head(payload_, Kind::null, 0);
      }
    }
    record_.clear();
    write_head(record_, Kind::natural, stable_hash(payload_, epoch_));
    write_bytes(record_, payload_);
    return true;
  }

  void replay(std::string_view payload, std::int64_t& sequence) {
    WireReader in{payload};
    for (std::string_view row, key, value; in.bytes(row) && in.bytes(key);) {
      Change change{std::string{row}, std::string{key}, std::nullopt};
      if (!in.head_is(Kind::null, 0) && in.bytes(value)) change.value = value;
      keep(change, ++sequence);
    }
  }

  void keep(const Change& change, std::int64_t version) {
    const auto [found, is_new] = index_.try_emplace(change.row, changes_.size());
    if (is_new) changes_.emplace_back(Change{change.row, {}, {}, {}, version});
    Change& kept = changes_[found->second];
    kept.key = change.key;
    kept.value = change.value;
    kept.version = version;
  }

  sqlite::File file_;
  const bool syncs_;
  const std::size_t size_;
  std::uint64_t epoch_;
  std::size_t end_ = 0;
  std::size_t allocated_ = 0;
  std::vector<Change> changes_;
  std::unordered_map<std::string, std::size_t> index_;
  std::string payload_;
  std::string record_;
};

}  // namespace cachewright::detail
