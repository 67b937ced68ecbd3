#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "cachewright/codec/stored_fields.hpp"
#include "cachewright/journal/contents.hpp"

namespace cachewright::detail::journal {

/// Takes changes in order, and leaves out those that a later change makes unnecessary under the
/// `WriteRules`.
class Merger {
 public:
  explicit Merger(const WriteRules& rules) noexcept : rules_{rules} {}

  void add(const Frame& frame) {
    const ChangeView change = frame.change();
    if (rules_.merging == Merging::none) return keep(frame);
    Row& row = rows_[std::string{change.row}];
    if (std::exchange(last_row_, &row) != &row) streak_start_ = change.number;
    if (change.value) return add_put(frame, row, signature_of(change.key, *change.value));
    add_erase(frame, row);
  }

  /// Calls `visit(change, place)` for each change that is kept, in order. The place is the number
  /// of the oldest change that it stands for.
  template <class Visit>
  void for_each_kept(const Line& line, Visit visit) const {
    FrameReader in_order = line.reader(FrameReader::for_many);
    FrameReader anywhere = line.reader(FrameReader::for_one);
    for (const Kept& kept : kept_) {
      if (kept.offset == 0) continue;
      visit((kept.is_replaced ? anywhere : in_order).at(kept.offset).change(), kept.place);
    }
  }

  [[nodiscard]] std::size_t count() const noexcept { return count_; }

 private:
  using Merging = WriteRules::Merging;

  struct Kept {
    std::int64_t place;
    std::uint64_t offset;  // Of its newest change. Zero if it is left out after all.
    bool is_replaced = false;
  };

  /// Where in `kept_` a row's last put is, and the erase just before it.
  struct Row {
    std::optional<std::uint32_t> put;
    std::optional<std::uint32_t> erase;
    std::uint64_t signature = 0;  // Of that put.
  };

  void add_put(const Frame& frame, Row& row, std::uint64_t signature) {
    if (row.put && *row.put >= barrier_ && row.signature == signature)
      return replace(*row.put, frame);
    row = {next(), row.put ? std::nullopt : row.erase, signature};
    keep(frame);
  }

  void add_erase(const Frame& frame, Row& row) {
    // If no other row's change came between, none can have seen the difference.
    const auto may_replace = [&](std::uint32_t at) {
      return rules_.merging == Merging::free ||
             (rules_.merging == Merging::between_erases && kept_[at].place >= streak_start_);
    };
    if (row.erase && may_replace(*row.erase)) {
      replace(*row.erase, frame);
      if (row.put) leave_out(*row.put);
    } else if (row.put && may_replace(*row.put)) {
      replace(*row.put, frame);
      row.erase = row.put;
    } else {
      row.erase = next();
      keep(frame);
    }
    row.put.reset();
    if (rules_.merging != Merging::free) barrier_ = next();
  }

  /// Only puts with the same signature are merged. It covers the field names, since a put from a
  /// build with other fields writes other columns, and the key's spelling, since the first spelling
  /// is the one that is inserted. With `same_links` it also covers the values of the fields that
  /// are not free.
  [[nodiscard]] std::uint64_t signature_of(std::string_view key, std::string_view value) const {
    const std::vector<std::string>& free = rules_.free_fields;
    std::uint64_t signature = row_hash(key);
    for_each_stored_field(value, [&](std::string_view name, std::string_view bytes) {
      signature = mix(signature + row_hash(name));
      if (rules_.merging == Merging::same_links && std::ranges::find(free, name) == free.end())
        signature = mix(signature + row_hash(bytes));
    });
    return signature;
  }

  [[nodiscard]] std::uint32_t next() const noexcept {
    return static_cast<std::uint32_t>(kept_.size());
  }

  void keep(const Frame& frame) {
    kept_.push_back({frame.head.number, frame.offset});
    ++count_;
  }

  void replace(std::uint32_t at, const Frame& frame) noexcept {
    kept_[at] = {kept_[at].place, frame.offset, true};
  }

  void leave_out(std::uint32_t at) noexcept {
    kept_[at].offset = 0;
    --count_;
  }

  const WriteRules& rules_;
  std::vector<Kept> kept_;
  std::size_t count_ = 0;
  std::unordered_map<std::string, Row> rows_;
  std::uint32_t barrier_ = 0;  // No put is merged into one that is before this index in `kept_`.
  const Row* last_row_ = nullptr;
  std::int64_t streak_start_ = 0;  // Every change from this number on was to `last_row_`.
};

}  // namespace cachewright::detail::journal
