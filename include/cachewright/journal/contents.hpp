#pragma once

#include <algorithm>
#include <memory>
#include <string>

#include "cachewright/journal/frame_reader.hpp"
#include "cachewright/journal/row_index.hpp"
#include "cachewright/journal/set_aside.hpp"

namespace cachewright::detail::journal {

/// What a journal's file holds, and where.
struct Contents {
  std::shared_ptr<const DiskFile> file;
  Header header{};  // Its `settled` and `front` are current, and may be ahead of the file's.
  std::uint64_t end = first_frame;
  std::int64_t last_number = 0;
  RowIndex line{};
  SetAside aside{};

  void move_front(std::int64_t settled, std::uint64_t front) {
    header.settled = std::max(header.settled, settled);
    header.front = std::max(header.front, front);
    last_number = std::max(last_number, settled);
    line.forget_before(header.front);
  }

  /// The offset of the row's last pending change before `offset`. After a hash collision it is
  /// another row's, so the caller must check.
  [[nodiscard]] std::optional<std::uint64_t> pending_before(std::uint64_t row,
                                                            std::uint64_t offset) const {
    if (const auto in_line = line.find(row, offset)) return in_line;
    return aside.waiting_before(row, offset);
  }

  [[nodiscard]] std::string id() const { return {header.id.data(), header.id.size()}; }
};

/// The frames that were in line at one moment. Appends may go on while they are read.
struct Line {
  explicit Line(const Contents& contents)
      : file{contents.file},
        front{contents.header.front},
        end{contents.end},
        last_number{contents.last_number} {}

  [[nodiscard]] FrameReader reader(std::size_t read_ahead) const {
    return {*file, end, read_ahead};
  }

  std::shared_ptr<const DiskFile> file;
  std::uint64_t front;
  std::uint64_t end;
  std::int64_t last_number;
};

}  // namespace cachewright::detail::journal
