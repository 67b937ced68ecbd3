#pragma once

// Journal format 2. Numbers are little-endian, and checksums are XXH3.
//
// The file has two copies of a header in its first sector, then frames, then zeros. The zeros are
// room that is already allocated. Frames are only ever appended, one write of one or more at a
// time, and only a write that ends counts. A seal follows the last write until the next replaces
// it, so every write that was acknowledged has a valid frame after it. That tells damage from a
// write that was cut short.

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "cachewright/codec/stable_hash.hpp"
#include "cachewright/codec/wire.hpp"
#include "cachewright/ports/change_log.hpp"
#include "cachewright/runtime/random.hpp"

namespace cachewright::detail::journal {

static_assert(std::endian::native == std::endian::little, "journals are little-endian");

inline constexpr std::uint64_t format_version = 2;
inline constexpr std::string_view magic = "cachewright jrnl";
inline constexpr std::uint64_t first_frame = 512;

template <class Plain>
[[nodiscard]] std::string_view bytes_before_checksum(const Plain& plain) noexcept {
  return {reinterpret_cast<const char*>(&plain), sizeof plain - sizeof plain.checksum};
}

/// Every later format keeps the first two members, and the checksum in its place.
struct Header {
  std::array<char, magic.size()> name{};
  std::uint64_t version = format_version;
  std::array<char, token_size> id{};
  std::int64_t settled = 0;                // Every change up to this number has left the line.
  std::uint64_t front = first_frame;       // No frame before this offset is in line.
  std::uint64_t synced_end = first_frame;  // Every frame before this offset is on the disk.
  /// Zero if each write is synced before the next. Otherwise it names the machine's boot.
  std::uint64_t unsynced_since = 0;
  std::uint64_t checksum = 0;

  /// The first sector.
  [[nodiscard]] std::string encode() const {
    Header copy = *this;
    magic.copy(copy.name.data(), magic.size());
    copy.checksum = stable_hash(bytes_before_checksum(copy));
    std::string sector(first_frame, '\0');
    for (const std::size_t at : {std::size_t{0}, first_frame / 2})
      std::memcpy(&sector[at], &copy, sizeof copy);
    return sector;
  }

  /// From either copy.
  [[nodiscard]] static std::optional<Header> decode(std::string_view sector) {
    for (const std::size_t at : {std::size_t{0}, first_frame / 2}) {
      Header header;
      if (sector.size() < at + sizeof header) break;
      std::memcpy(&header, &sector[at], sizeof header);
      if (header.checksum == stable_hash(bytes_before_checksum(header))) return header;
    }
    return std::nullopt;
  }
};

/// Each is about the change with the frame's number. Payloads are items of the value format.
enum class FrameKind : std::uint8_t {
  seal = 0,
  change = 1,     // Its key, its row or null if that is the same, and its value or null.
  set_aside = 2,  // The change's offset, its fate, whether it is superseded, and the reason.
  release = 3,    // It is no longer set aside.
  settled = 4,    // The line has moved past it, to this offset.
};

struct FrameHead {
  std::uint32_t payload_size = 0;
  FrameKind kind = FrameKind::seal;
  std::uint8_t starts_write = 0;
  std::uint8_t ends_write = 0;
  std::uint8_t unused = 0;
  std::int64_t number = 0;
  std::uint32_t payload_checksum = 0;
  std::uint32_t checksum = 0;  // Seeded with the offset, so a frame inside a value is not one.

  [[nodiscard]] std::uint32_t checksum_at(std::uint64_t offset) const noexcept {
    return static_cast<std::uint32_t>(stable_hash(bytes_before_checksum(*this), offset));
  }
};
static_assert(sizeof(Header) == 80 && sizeof(FrameHead) == 24);

/// A `Change` that borrows its bytes.
struct ChangeView {
  std::string_view row;
  std::string_view key;
  std::optional<std::string_view> value;
  std::int64_t number = 0;

  [[nodiscard]] static ChangeView of(const Change& change, std::int64_t number) {
    return {change.row, change.key, change.value, number};
  }

  [[nodiscard]] Change copy() const {
    return {std::string{row}, std::string{key}, std::optional<std::string>{value}, number};
  }
};

struct SetAsideNote {
  std::uint64_t offset = 0;
  Fate fate = Fate::waiting;
  bool is_superseded = false;
  std::string reason{};
};

struct Frame {
  FrameHead head;
  std::uint64_t offset;
  std::string_view payload;

  [[nodiscard]] std::uint64_t end() const noexcept { return offset + sizeof head + payload.size(); }

  [[nodiscard]] ChangeView change() const noexcept {
    ChangeView view{.row{}, .key{}, .value{}, .number = head.number};
    WireReader in{payload};
    if (in.bytes(view.key) && !in.bytes(view.row) && in.skip()) view.row = view.key;
    if (std::string_view value; in.bytes(value)) view.value = value;
    return view;
  }

  [[nodiscard]] SetAsideNote note() const {
    WireReader in{payload};
    SetAsideNote note{natural(in), static_cast<Fate>(natural(in)), natural(in) != 0};
    if (std::string_view reason; in.bytes(reason)) note.reason = reason;
    return note;
  }

  [[nodiscard]] std::uint64_t front() const noexcept {
    WireReader in{payload};
    return natural(in);
  }

 private:
  static std::uint64_t natural(WireReader& in) noexcept {
    std::uint64_t number = 0;
    return in.head(Kind::natural, number) ? number : 0;
  }
};

/// The frames of one write.
class FrameWriter {
 public:
  /// Returns the frame's offset within the write.
  std::size_t add(const ChangeView& change) {
    return add(FrameKind::change, change.number, [&] {
      write_bytes(bytes_, change.key);
      write_nullable(change.row != change.key ? std::optional{change.row} : std::nullopt);
      write_nullable(change.value);
    });
  }

  void add_note(std::int64_t number, const SetAsideNote& note) {
    add(FrameKind::set_aside, number, [&] {
      write_head(bytes_, Kind::natural, note.offset);
      write_head(bytes_, Kind::natural, static_cast<std::uint64_t>(note.fate));
      write_head(bytes_, Kind::natural, note.is_superseded ? 1 : 0);
      write_bytes(bytes_, note.reason);
    });
  }

  void add_release(std::int64_t number) {
    add(FrameKind::release, number, [] {});
  }

  void add_settled(std::int64_t number, std::uint64_t front) {
    add(FrameKind::settled, number, [&] { write_head(bytes_, Kind::natural, front); });
  }

  [[nodiscard]] std::size_t size() const noexcept { return bytes_.size(); }

  void clear() {
    if (bytes_.capacity() > std::size_t{4} << 20) std::string{}.swap(bytes_);
    bytes_.clear();
  }

  /// Returns the bytes that go at `offset`, the last of which are a seal. Call it once.
  [[nodiscard]] std::string_view finish(std::uint64_t offset) {
    const std::size_t seal = add(FrameKind::seal, 0, [] {});
    FrameHead head;
    for (std::size_t at = 0; at < bytes_.size(); at += sizeof head + head.payload_size) {
      std::memcpy(&head, &bytes_[at], sizeof head);
      head.starts_write = at == 0 || at == seal ? 1 : 0;
      head.ends_write = at + sizeof head + head.payload_size == seal ? 1 : 0;
      head.checksum = head.checksum_at(offset + at);
      std::memcpy(&bytes_[at], &head, sizeof head);
    }
    return bytes_;
  }

 private:
  template <class WritePayload>
  std::size_t add(FrameKind kind, std::int64_t number, WritePayload write_payload) {
    const std::size_t at = bytes_.size();
    bytes_.append(sizeof(FrameHead), '\0');
    write_payload();
    const std::string_view payload = std::string_view{bytes_}.substr(at + sizeof(FrameHead));
    const FrameHead head{.payload_size = static_cast<std::uint32_t>(payload.size()),
                         .kind = kind,
                         .number = number,
                         .payload_checksum = static_cast<std::uint32_t>(stable_hash(payload))};
    std::memcpy(&bytes_[at], &head, sizeof head);
    return at;
  }

  void write_nullable(std::optional<std::string_view> bytes) {
    if (!bytes) return write_head(bytes_, Kind::null, 0);
    write_bytes(bytes_, *bytes);
  }

  std::string bytes_;
};

}  // namespace cachewright::detail::journal
