#pragma once

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cachewright/codec/key_text.hpp"

namespace bench {

/// The lines of a text file, or of standard input for "-", trimmed and without the blank ones.
inline std::vector<std::string> read_lines(const std::string& path) {
  std::ifstream file{path, std::ios::binary};
  if (path != "-" && !file) throw std::runtime_error{"cannot read " + path};
  std::istream& input = path == "-" ? std::cin : file;
  const std::string text{std::istreambuf_iterator<char>{input}, {}};
  if (text.find('\0') != std::string::npos) {
    throw std::runtime_error{path + " is not UTF-8 text: decompress it, or save it as UTF-8"};
  }
  std::vector<std::string> lines;
  std::string_view rest = text;
  if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);
  for (;;) {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
    if (rest.empty()) return lines;
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    lines.emplace_back(line.substr(0, line.find_last_not_of(" \t") + 1));
    rest.remove_prefix(line.size());
  }
}

struct Trace {
  std::vector<std::uint64_t> requests;  ///< Keys are numbered from 0 in order of appearance.
  std::size_t distinct = 0;
};

/// Reads one key a line. Keys may be any text; a title above a column of numbers is skipped.
inline Trace read_trace(const std::string& path) {
  const std::vector<std::string> lines = read_lines(path);
  if (lines.empty()) throw std::runtime_error{path + " holds no keys"};
  const auto is_number = [](const std::string& line) {
    return cachewright::detail::parse_integer<std::uint64_t>(line).has_value();
  };
  auto first = std::find_if(lines.begin(), lines.end(), is_number);
  if (lines.end() - first <= first - lines.begin() || !std::all_of(first, lines.end(), is_number)) {
    first = lines.begin();
  }
  Trace trace;
  std::unordered_map<std::string_view, std::uint64_t> numbers;
  for (; first != lines.end(); ++first) {
    trace.requests.push_back(numbers.try_emplace(*first, numbers.size()).first->second);
  }
  trace.distinct = numbers.size();
  return trace;
}

}  // namespace bench
