#pragma once

#include <cstdint>
#include <exception>
#include <string>

#include "cachewright/write_behind/destination.hpp"

namespace cachewright::detail {

/// The flusher's classification of an exception from a write.
struct WriteFailure {
  enum class Kind : std::uint8_t {
    other,        // An outage, or the row's own fault: only trying another row tells.
    unknown,      // The same, and the write could still land.
    of_schema,    // The table or a trigger needs mending, though it may fail only some rows.
    rejected,     // The store will never take the change.
    duplicate,    // As `rejected`, unless a waiting change is about to free the unique value.
    foreign_key,  // Another cache may be about to write the parent, or to erase the child.
    undecodable,  // This build will never decode it.
    of_codec,     // A user's codec failed, perhaps only this time.
  };

  explicit WriteFailure(std::exception_ptr thrown) : error{std::move(thrown)} {
    try {
      std::rethrow_exception(error);
    } catch (const Undecodable& found) {
      note(found, found.may_be_transient ? Kind::of_codec : Kind::undecodable);
    } catch (const Rejected& found) {
      note(found, kind_of(found));
    } catch (const WriteError& found) {
      note(found, found.outcome() == Outcome::unknown ? Kind::unknown : Kind::other);
      is_of_store = true;
      is_of_lock = found.number() == 1205;
    } catch (const std::exception& found) {
      note(found, Kind::other);
    } catch (...) {
      reason = "an exception of unknown type";
    }
  }

  /// Whether it is known to be about a row, and not about reaching the store.
  [[nodiscard]] bool is_refusal() const noexcept {
    return kind != Kind::other && kind != Kind::unknown;
  }

  /// Whether the same write would always fail so.
  [[nodiscard]] bool is_final() const noexcept {
    return kind == Kind::rejected || kind == Kind::duplicate || kind == Kind::undecodable;
  }

  std::exception_ptr error;
  Kind kind = Kind::other;
  std::string reason;
  bool is_of_store = false;  // A `WriteError`, and not something that the user's code threw.
  bool is_of_lock = false;   // Another transaction has locked a row, or the whole table.

 private:
  void note(const std::exception& found, Kind its_kind) {
    kind = its_kind;
    reason = found.what();
  }

  /// By MySQL's numbers, which a store of the user's own may pass on too.
  static Kind kind_of(const Rejected& rejected) noexcept {
    constexpr unsigned no_default = 1364;
    const unsigned number = rejected.number();
    if (number == 1216 || number == 1217 || number == 1451 || number == 1452)
      return Kind::foreign_key;
    if (number == 1062) return Kind::duplicate;
    // SQLSTATE class 21 is for a wrong number of columns or of rows.
    const bool is_miscount = rejected.sqlstate().starts_with("21");
    return number == no_default || is_miscount ? Kind::of_schema : Kind::rejected;
  }
};

}  // namespace cachewright::detail
