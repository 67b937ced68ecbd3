#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "cachewright/journal/disk_file.hpp"
#include "cachewright/journal/format.hpp"

namespace cachewright::detail::journal {

/// Reads the frames before the offset `end`. What it returns is valid until its next call.
class FrameReader {
 public:
  /// How much to read at once.
  static constexpr std::size_t for_one = 512;
  static constexpr std::size_t for_many = std::size_t{256} << 10;

  FrameReader(const DiskFile& file, std::uint64_t end, std::size_t read_ahead) noexcept
      : file_{file}, end_{end}, read_ahead_{read_ahead} {}

  /// Nothing if no whole frame starts there.
  [[nodiscard]] std::optional<Frame> find(std::uint64_t offset) {
    const std::optional<FrameHead> head = head_at(offset);
    if (!head) return std::nullopt;
    const std::string_view payload = bytes(offset + sizeof *head, head->payload_size);
    if (payload.size() < head->payload_size ||
        static_cast<std::uint32_t>(stable_hash(payload)) != head->payload_checksum) {
      return std::nullopt;
    }
    return Frame{*head, offset, payload};
  }

  /// For a frame that was whole when the file was opened.
  [[nodiscard]] Frame at(std::uint64_t offset) {
    if (const std::optional<Frame> frame = find(offset)) return *frame;
    throw Error{"the journal is damaged at byte " + std::to_string(offset)};
  }

  /// Calls `visit(frame)` for each change from `offset` on, until it returns false. Returns the
  /// offset of the frame where it stopped.
  template <class Visit>
  std::uint64_t for_each_change(std::uint64_t offset, Visit visit) {
    while (offset < end_) {
      const Frame frame = at(offset);
      if (frame.head.kind == FrameKind::change && !visit(frame)) break;
      offset = frame.end();
    }
    return offset;
  }

  /// Of a frame whose payload may be damaged or missing.
  [[nodiscard]] std::optional<FrameHead> head_at(std::uint64_t offset) {
    FrameHead head;
    const std::string_view found = bytes(offset, sizeof head);
    if (found.size() < sizeof head) return std::nullopt;
    std::memcpy(&head, found.data(), sizeof head);
    return head.checksum == head.checksum_at(offset) ? std::optional{head} : std::nullopt;
  }

  /// The offset of the next byte that is not zero, or else the end.
  [[nodiscard]] std::uint64_t skip_zeros(std::uint64_t offset) {
    while (offset < end_) {
      const std::string_view part = bytes(offset, for_one);
      if (const auto at = part.find_first_not_of('\0'); at != std::string_view::npos)
        return offset + at;
      offset += for_one;
    }
    return end_;
  }

  /// Fewer at the end.
  [[nodiscard]] std::string_view bytes(std::uint64_t offset, std::size_t size) {
    if (offset >= end_) return {};
    size = std::min<std::uint64_t>(size, end_ - offset);
    if (offset < start_ || offset + size > start_ + buffer_.size()) {
      start_ = offset;
      file_.read(offset, std::min<std::uint64_t>(std::max(size, read_ahead_), end_ - offset),
                 buffer_);
    }
    return std::string_view{buffer_}.substr(offset - start_, size);
  }

 private:
  const DiskFile& file_;
  std::uint64_t end_;
  std::size_t read_ahead_;
  std::uint64_t start_ = 0;
  std::string buffer_;
};

}  // namespace cachewright::detail::journal
