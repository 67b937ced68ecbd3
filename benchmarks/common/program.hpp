#pragma once

#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>
#include <functional>
#include <print>

namespace bench {

/// Parses the command line, runs `work`, and turns the outcome into an exit code.
inline int run_program(CLI::App& app, int argc, char** argv, const std::function<void()>& work) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    app.parse(argc, argv);
    work();
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  } catch (const std::exception& error) {
    std::println(stderr, "error: {}", error.what());
    return 1;
  }
}

}  // namespace bench
