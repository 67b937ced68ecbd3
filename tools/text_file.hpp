#pragma once

#include <iconv.h>

#include <filesystem>
#include <fstream>
#include <iostream>

#include <stdexcept>
#include <vector>

#include "cachewright/codec/text.hpp"

namespace tool {

inline std::string from_utf16(std::string bytes, const std::string& name) {
  std::string text(bytes.size() / 2 * 3, '\0');
  char* from = bytes.data();
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread != 0) throw std::runtime_error{name + " is damaged UTF-16"};
  text.resize(text.size() - room);
  return text;
}

/// A file, or standard input for "-", without its byte-order mark. One in UTF-16 becomes UTF-8.
inline std::string read_text(const std::string& path) {
  constexpr std::size_t most_bytes = std::size_t{4} << 30;
  const std::string name = path == "-" ? "standard input" : path;
  std::ifstream file{path, std::ios::binary};
  std::istream& input = path == "-" ? std::cin : file;
  std::string text;
  for (std::vector<char> chunk(1 << 20); input && text.size() <= most_bytes;) {
    input.read(chunk.data(), static_cast<std::streamsize>(chunk.size()));
    const std::string_view part{chunk.data(), static_cast<std::size_t>(input.gcount())};
    text += part;
    if (!cachewright::detail::starts_as_utf16(text) && part.contains('\0')) {
      throw std::runtime_error{name + " is not text: decompress it, or save it as UTF-8"};
    }
  }
  if (text.size() > most_bytes) throw std::runtime_error{name + " is larger than 4 GiB"};
  if (!input.eof()) throw std::runtime_error{"cannot read " + name};
  if (cachewright::detail::starts_as_utf16(text)) text = from_utf16(std::move(text), name);
  if (text.starts_with(cachewright::detail::byte_order_mark)) text.erase(0, 3);
  return text;
}

/// Visits the lines that are not blank, trimmed.
template <class Visit>
void for_each_line(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const auto end =
        std::ranges::find_if(text, [](char each) { return each == '\n' || each == '\r'; });
    const std::string_view line{text.begin(), end};
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (const auto content = cachewright::detail::trimmed(line); !content.empty()) visit(content);
  }
}

}  // namespace tool
