#pragma once

#include "cachewright/core/error.hpp"

namespace cachewright::testing {

/// An adapter broke the clause that the message states.
class ContractViolation : public Error {
 public:
  using Error::Error;

  static void unless(bool holds, const char* clause) {
    if (!holds) throw ContractViolation{std::string{"the contract is broken: "} + clause};
  }
};

}  // namespace cachewright::testing
