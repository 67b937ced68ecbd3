#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "cachewright/core/event.hpp"

namespace cachewright {

/// The root of every exception that the library raises. No message holds a password.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, unsigned number = 0, std::string_view sqlstate = {})
      : std::runtime_error{message}, number_{number} {
    sqlstate.copy(sqlstate_.data(), sqlstate_.size() - 1);
  }

  /// MySQL's error number, such as 1062 for a duplicate; 0 if the failure did not come from there.
  [[nodiscard]] unsigned number() const noexcept { return number_; }
  /// The SQLSTATE that came with the number, such as "23000"; otherwise empty.
  [[nodiscard]] std::string_view sqlstate() const noexcept { return sqlstate_.data(); }

 private:
  unsigned number_;
  std::array<char, 6> sqlstate_{};
};

/// A URL, option, credential, mapping, key or value is wrong. Nothing was changed, and trying
/// again will not help.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// A server cannot be reached or cannot serve now. Trying again later may help.
class Unavailable : public Error {
 public:
  using Error::Error;
};

/// A wait reached its deadline.
class Timeout : public Unavailable {
 public:
  using Unavailable::Unavailable;
};

/// A read's stop token fired before it had an answer.
class Cancelled : public Error {
 public:
  using Error::Error;
};

/// The load limit, or the lack of a thread, turned the call away before it reached the store.
class Overloaded : public Error {
 public:
  using Error::Error;
};

/// A loader needs, directly or through other keys, the key that it is loading.
class LoadCycle : public Error {
 public:
  using Error::Error;
};

/// What became of a write that failed.
enum class Outcome : std::uint8_t {
  not_applied,  ///< The store is unchanged.
  unknown,      ///< The store may or may not hold the change. The cache serves what it holds.
  applied,      ///< The store holds the change; the shared tier's invalidation is being retried.
};

/// A failed write. `outcome()` says whether it is safe to repeat.
class WriteError : public Error {
 public:
  WriteError(Outcome outcome, const std::string& cause, unsigned number = 0,
             std::string_view sqlstate = {})
      : Error{describe(outcome) + cause, number, sqlstate}, outcome_{outcome} {}

  [[nodiscard]] Outcome outcome() const noexcept { return outcome_; }

 private:
  static std::string describe(Outcome outcome) {
    if (outcome == Outcome::not_applied) return "write not applied: ";
    if (outcome == Outcome::unknown) return "write outcome unknown: ";
    return "write applied, invalidation still being retried: ";
  }

  Outcome outcome_;
};

/// The store refuses this row for good. A store throws it to tell a bad row from an outage.
class Rejected : public WriteError {
 public:
  explicit Rejected(const std::string& cause, unsigned number = 0, std::string_view sqlstate = {})
      : WriteError{Outcome::not_applied, cause, number, sqlstate} {}
};

/// An optimistic `update` lost every attempt to other writers.
class Conflict : public WriteError {
 public:
  explicit Conflict(const std::string& cause) : WriteError{Outcome::not_applied, cause} {}
};

namespace detail {

/// Runs a step that comes before a write, so that an outage there reads as "not applied".
template <class Step>
decltype(auto) before_writing(Step step) {
  try {
    return step();
  } catch (const Unavailable& error) {
    throw WriteError{Outcome::not_applied, error.what(), error.number(), error.sqlstate()};
  }
}

[[noreturn, gnu::cold]] inline void refuse_argument(const char* complaint) {
  throw InvalidArgument{complaint};
}

inline void require(bool holds, const char* complaint) {
  if (!holds) refuse_argument(complaint);
}

}  // namespace detail
}  // namespace cachewright
