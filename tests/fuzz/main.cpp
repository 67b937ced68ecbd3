#include "fuzz/targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::string_view target = std::getenv("FUZZ_TARGET");
  const std::string_view bytes{reinterpret_cast<const char*>(data), size};
  (target == "binlog" ? fuzz::binlog : target == "messages" ? fuzz::messages : fuzz::value)(bytes);
  return 0;
}
