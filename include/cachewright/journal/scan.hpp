#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cachewright/journal/contents.hpp"
#include "cachewright/journal/log_file.hpp"

namespace cachewright::detail::journal {

/// Is told what is damaged. If it returns, reading goes on with what is left.
using OnDamage = std::function<void(const std::string&)>;

/// Reads a whole file of format 2, and changes nothing in it.
class Scan {
 public:
  Scan(std::shared_ptr<const DiskFile> file, const Header& header, OnDamage on_damage)
      : contents{std::move(file), header, first_frame, header.settled},
        on_damage_{std::move(on_damage)} {
    for (std::optional<std::uint64_t> offset = first_frame; offset;) {
      const std::optional<Frame> frame = reader_.find(*offset);
      offset = frame && frame->head.kind != FrameKind::seal ? take(*frame)
                                                            : resume(*offset, frame.has_value());
    }
    contents.header.front = std::min(contents.header.front, contents.end);
    contents.aside.unsaved.clear();
  }

  /// Visits each change that is in line, skipping the damaged parts of the file.
  template <class Visit>
  void for_each_in_line(Visit visit) const {
    std::uint64_t offset = contents.header.front;
    const auto read_up_to = [&](std::uint64_t end) {
      FrameReader{*contents.file, end, FrameReader::for_many}.for_each_change(
          offset, [&](const Frame& frame) { return visit(frame.change()), true; });
    };
    for (const auto& [start, end] : gaps_) {
      read_up_to(start);
      offset = std::max(offset, end);
    }
    read_up_to(contents.end);
  }

  Contents contents;
  /// Set unless the file ends with a seal and zeros.
  std::optional<std::string> warning;

 private:
  /// A frame of a write whose end has not been read yet.
  struct UncommittedFrame {
    FrameKind kind;
    std::int64_t number;
    std::uint64_t offset;
    std::uint64_t row;
  };

  std::uint64_t take(const Frame& frame) {
    const bool is_change = frame.head.kind == FrameKind::change;
    uncommitted_.push_back({frame.head.kind, frame.head.number, frame.offset,
                            is_change ? row_hash(frame.change().row) : 0});
    if (frame.head.ends_write != 0) commit(frame.end());
    return frame.end();
  }

  void commit(std::uint64_t end) {
    for (const UncommittedFrame& each : uncommitted_) {
      if (each.kind == FrameKind::change) {
        contents.last_number = std::max(contents.last_number, each.number);
        if (each.offset >= contents.header.front) contents.line.add(each.row, each.offset);
      } else if (each.kind == FrameKind::settled) {
        contents.move_front(each.number, notes_.at(each.offset).front());
      } else if (each.kind == FrameKind::release) {
        contents.aside.release(each.number);
      } else {
        set_aside(each.number, notes_.at(each.offset).note());
      }
    }
    uncommitted_.clear();
    contents.end = end;
  }

  void set_aside(std::int64_t number, SetAsideNote note) {
    if (const std::optional<Frame> change = notes_.find(note.offset)) {
      contents.aside.set(number, {std::move(note), row_hash(change->change().row),
                                  change->end() - change->offset});
    }
  }

  /// The frames stop at `offset`. Returns where they go on, if they do.
  std::optional<std::uint64_t> resume(std::uint64_t offset, bool is_sealed) {
    const std::uint64_t rest = is_sealed ? offset + sizeof(FrameHead) : offset;
    if (!is_damage(offset, rest, is_sealed)) {
      if (!is_sealed || reader_.skip_zeros(rest) < size_)
        warning = "ends with a write that may have been cut short, at byte " +
                  std::to_string(contents.end) + ". What follows that is left out";
      return std::nullopt;
    }
    const std::optional<std::uint64_t> next = next_frame(offset + 1, false);
    on_damage_(describe(offset, next));
    commit(next.value_or(offset));
    gaps_.emplace(offset, contents.end);
    return next;
  }

  [[nodiscard]] bool is_damage(std::uint64_t offset, std::uint64_t rest, bool is_sealed) {
    const Header& header = contents.header;
    if (offset < header.synced_end) return true;
    // After a power cut, any part of what was not synced may be missing.
    if (header.unsynced_since != 0 && header.unsynced_since != this_boot()) return false;
    return (!is_sealed && is_cut(offset)) || next_frame(rest, true).has_value();
  }

  [[nodiscard]] bool is_cut(std::uint64_t offset) {
    const std::optional<FrameHead> head = reader_.head_at(offset);
    return offset + sizeof(FrameHead) + (head ? head->payload_size : 0) > size_;
  }

  [[nodiscard]] std::optional<std::uint64_t> next_frame(std::uint64_t offset, bool starts_write) {
    for (; offset < size_; ++offset) {
      // Each head has a byte that is not zero.
      const std::uint64_t written = reader_.skip_zeros(offset);
      if (written == size_) break;
      offset = std::max(offset, written - sizeof(FrameHead));
      const std::optional<Frame> frame = reader_.find(offset);
      if (frame && (!starts_write || frame->head.starts_write != 0)) return offset;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::string describe(std::uint64_t offset, std::optional<std::uint64_t> next) {
    if (!next && is_cut(offset))
      return "the file is cut off after byte " + std::to_string(std::min(offset, size_));
    std::string text = "bytes " + std::to_string(offset) + " to " +
                       std::to_string(next.value_or(size_)) + " cannot be read";
    const Frame frame{{}, offset, reader_.bytes(offset + sizeof(FrameHead), FrameReader::for_one)};
    if (const std::string_view key = frame.change().key; !key.empty())
      text.append(", and seem to begin with a change to key ").append(key);
    return offset < contents.header.front ? text + " (already flushed, or set aside)" : text;
  }

  const OnDamage on_damage_;
  const std::uint64_t size_ = contents.file->size();
  FrameReader reader_{*contents.file, size_, FrameReader::for_many};
  FrameReader notes_{*contents.file, size_, FrameReader::for_one};
  std::vector<UncommittedFrame> uncommitted_;
  std::map<std::uint64_t, std::uint64_t> gaps_;  // Where each damaged stretch begins and ends.
};

}  // namespace cachewright::detail::journal
