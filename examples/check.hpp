#pragma once

#include <cstdlib>
#include <iostream>

/// Prints a claim, and ends the program if it is false.
inline void check(bool holds, const char* claim) {
  std::cout << (holds ? "ok: " : "FAILED: ") << claim << '\n' << std::flush;
  if (!holds) std::_Exit(EXIT_FAILURE);
}
