#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace cachewright::detail::mysql {

/// Bytes that the server must not read as text. Only ever a parameter: results are strings.
struct Blob {
  std::string bytes;
  bool operator==(const Blob&) const = default;
};

using Time = std::chrono::microseconds;
using DateTime = std::chrono::sys_time<Time>;

/// A parameter, or one value of a result. DECIMAL travels as text, so nothing rounds it.
using Cell = std::variant<std::monostate, std::int64_t, std::uint64_t, double, std::string, Blob,
                          DateTime, Time>;
using Cells = std::vector<Cell>;

/// No less than the packet that carries the cells.
[[nodiscard]] inline std::size_t packet_size(std::span<const Cell> cells) noexcept {
  std::size_t bytes = 16 * (cells.size() + 1);
  for (const Cell& cell : cells) {
    if (const auto* text = std::get_if<std::string>(&cell)) bytes += text->size();
    if (const auto* blob = std::get_if<Blob>(&cell)) bytes += blob->bytes.size();
  }
  return bytes;
}

/// An integer, text or bytes, as it stands in a key's text. Empty for NULL.
[[nodiscard]] inline std::string exact_text(const Cell& cell) {
  if (const auto* text = std::get_if<std::string>(&cell)) return *text;
  if (const auto* blob = std::get_if<Blob>(&cell)) return blob->bytes;
  if (const auto* number = std::get_if<std::int64_t>(&cell)) return std::to_string(*number);
  return std::holds_alternative<std::monostate>(cell)
             ? ""
             : std::to_string(std::get<std::uint64_t>(cell));
}

[[nodiscard]] inline bool is_null(const Cell& cell) noexcept {
  return std::holds_alternative<std::monostate>(cell);
}

struct Result {
  std::vector<std::string> columns;
  std::vector<Cells> rows;
  std::uint64_t affected_rows = 0;
  std::uint64_t last_insert_id = 0;
  std::vector<std::size_t> types{};  // A hash of each column's.
};

}  // namespace cachewright::detail::mysql
