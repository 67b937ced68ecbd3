#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include "cachewright/core/error.hpp"

namespace cachewright::detail::mysql {

inline constexpr unsigned duplicate_entry = 1062;
inline constexpr unsigned deadlock = 1213;

/// What the client library reported. Becomes one of the public errors once it is known whether the
/// statement was a read or a write.
struct Failure : Error {
  enum class Kind : std::uint8_t {
    lost,       // The connection is gone, or the statement was cut short.
    timed_out,  // As `lost`, at the deadline.
    bad_row,    // The server will never take this data.
    bad_setup,  // Credentials, privileges, names or syntax.
    read_only,  // Probably a deposed primary.
    busy,       // Anything else: a lock, a deadlock, a full server.
  };

  Failure(Kind its_kind, const std::string& message, unsigned number = 0,
          std::string_view sqlstate = {})
      : Error{message, number, sqlstate}, kind{its_kind} {}

  [[nodiscard]] static Kind kind_of(unsigned code, std::string_view state) noexcept {
    // Shutdown, aborted or unreadable packets, a failed commit, interruption, KILL and the idle
    // timeout.
    constexpr std::array lost{1053U, 1152U, 1158U, 1159U, 1160U, 1161U, 1180U, 1317U, 1927U, 4031U};
    // Data errors outside the SQLSTATE classes for them: an oversized row, truncation, invalid text
    // or values, a column without a default, no partition, SIGNAL, functional indexes, and CHECK.
    constexpr std::array bad_row{1118U, 1265U, 1267U, 1270U, 1271U, 1300U, 1364U,
                                 1366U, 1411U, 1525U, 1526U, 1644U, 1977U, 3751U,
                                 3819U, 3905U, 3906U, 3854U, 3988U};
    // The limits on a user's connections and statements, which are in the class for syntax.
    constexpr std::array busy{1203U, 1226U, 1461U};
    const auto is_in = [&](const auto& codes) {
      return std::ranges::find(codes, code) != codes.end();
    };
    if (state.starts_with("45")) return Kind::bad_row;         // A trigger's own, with any number.
    if (code == 2059 || code == 2061) return Kind::bad_setup;  // The authentication plugin.
    if (code == 1290 || code == 1792 || code == 1836) return Kind::read_only;
    if ((code >= 2000 && code < 3000) || is_in(lost)) return Kind::lost;
    if (is_in(busy)) return Kind::busy;
    const std::string_view group = state.substr(0, 2);
    if (is_in(bad_row) || group == "21" || group == "22" || group == "23") return Kind::bad_row;
    if (group == "42" || group == "28" || group == "3D") return Kind::bad_setup;
    return Kind::busy;
  }

  [[nodiscard]] bool is_lost() const noexcept {
    return kind == Kind::lost || kind == Kind::timed_out;
  }

  /// Whether the failed work was undone, and is likely to succeed if it is run again: it met a
  /// demoted server, a deadlock, or a row that is newer than its snapshot.
  [[nodiscard]] bool is_transient() const noexcept {
    return kind == Kind::read_only ||
           (kind == Kind::busy && (number() == deadlock || number() == 1020));
  }

  [[noreturn]] void throw_for_read() const {
    if (kind == Kind::timed_out) throw Timeout{what()};
    if (kind == Kind::bad_row || kind == Kind::bad_setup)
      throw InvalidArgument{what(), number(), sqlstate()};
    throw Unavailable{what(), number(), sqlstate()};
  }

  /// `could_commit` says whether the server was sent something that commits.
  [[nodiscard]] std::exception_ptr as_write_error(bool could_commit) const {
    if (kind == Kind::bad_row)
      return std::make_exception_ptr(Rejected{what(), number(), sqlstate()});
    const Outcome outcome = could_commit && is_lost() ? Outcome::unknown : Outcome::not_applied;
    return std::make_exception_ptr(WriteError{outcome, what(), number(), sqlstate()});
  }

  [[noreturn]] void throw_for_write(bool could_commit) const {
    std::rethrow_exception(as_write_error(could_commit));
  }

  Kind kind;
};

}  // namespace cachewright::detail::mysql
