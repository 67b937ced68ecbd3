#pragma once

// The forms into which applications normalise text before they make a key or a tag of it.

#include <algorithm>
#include <clocale>
#include <cwctype>
#include <string>
#include <vector>

#include "cachewright/codec/text.hpp"
#include "cachewright/core/error.hpp"

namespace cachewright::detail::cdc {

enum class LetterCase : std::uint8_t { lower, upper };

[[nodiscard]] inline std::string in_ascii_case(std::string text, LetterCase wanted) {
  if (wanted == LetterCase::lower) return lowercase(text);
  for (char& each : text) {
    if (each >= 'a' && each <= 'z') each = static_cast<char>(each - 'a' + 'A');
  }
  return text;
}

/// Text that is not UTF-8 gives characters that mean nothing.
[[nodiscard]] inline std::u32string from_utf8(std::string_view text) {
  std::u32string characters;
  for (const char each : text) {
    const char32_t byte = static_cast<unsigned char>(each);
    if ((byte & 0xc0) == 0x80 && !characters.empty()) {
      characters.back() = characters.back() << 6 | (byte & 0x3f);
    } else {
      characters.push_back(byte & (byte < 0x80   ? 0x7fU
                                   : byte < 0xe0 ? 0x1fU
                                   : byte < 0xf0 ? 0xfU
                                                 : 0x7U));
    }
  }
  return characters;
}

inline void append_utf8(std::string& out, char32_t character) {
  const unsigned more = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  out += static_cast<char>((more == 0 ? 0 : 0xff80U >> more) | character >> 6 * more);
  for (unsigned left = more; left-- > 0;) {
    out += static_cast<char>(0x80 | (character >> 6 * left & 0x3f));
  }
}

/// Maps letter by letter, as C, Go and SQL do. With `in_full` it does as ICU, Java and Python do,
/// where a sharp s and a dotted I become two characters, and a sigma changes at a word's end.
[[nodiscard]] inline std::string in_unicode_case(std::u32string_view text, LetterCase wanted,
                                                 bool in_full) {
  static const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  require(unicode != nullptr, "the system has no locale C.UTF-8 to change the case of letters");
  const auto is_letter = [&](std::size_t at) {
    return at < text.size() && iswalpha_l(text[at], unicode) != 0;
  };
  const bool lowers = wanted == LetterCase::lower;
  std::string out;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char32_t each = text[at];
    if (in_full && !lowers && each == U'\u00df') {
      out += "SS";
    } else if (in_full && lowers && each == U'\u0130') {
      append_utf8(out += 'i', U'\u0307');
    } else if (in_full && lowers && each == U'\u03a3' && is_letter(at - 1) && !is_letter(at + 1)) {
      append_utf8(out, U'\u03c2');
    } else {
      append_utf8(out, lowers ? towlower_l(each, unicode) : towupper_l(each, unicode));
    }
  }
  return out;
}

/// Adds `text` without the `blanks` at its end, and at both ends.
template <class Add>
void add_trimmed(std::u32string_view text, std::u32string_view blanks, Add add) {
  text = text.substr(0, text.find_last_not_of(blanks) + 1);
  for (const std::size_t from : {std::size_t{0}, text.find_first_not_of(blanks)}) {
    std::string form;
    for (const char32_t each : text.substr(std::min(from, text.size()))) append_utf8(form, each);
    add(std::move(form));
  }
}

/// `text` itself, and then each different result of changing its case, trimming it, or both.
[[nodiscard]] inline std::vector<std::string> forms_of(const std::string& text) {
  std::vector<std::string> forms{text};
  const auto add = [&](std::string form) {
    if (std::ranges::find(forms, form) == forms.end()) forms.push_back(std::move(form));
  };
  const bool is_ascii = std::ranges::all_of(text, [](char each) { return (each & 0x80) == 0; });
  for (const LetterCase wanted : {LetterCase::lower, LetterCase::upper}) {
    add(in_ascii_case(text, wanted));
    if (is_ascii) continue;
    for (const bool in_full : {false, true}) add(in_unicode_case(from_utf8(text), wanted, in_full));
  }
  // ASCII's come first, since some languages trim only those.
  constexpr std::u32string_view blanks =
      U" \t\n\v\f\r\u0085\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009"
      U"\u200a\u2028\u2029\u202f\u205f\u3000";
  if (text.empty() || (is_ascii && text.front() > ' ' && text.back() > ' ')) return forms;
  for (const std::string& each : std::vector{forms}) {
    for (const auto trims : {blanks.substr(0, 6), blanks}) add_trimmed(from_utf8(each), trims, add);
  }
  return forms;
}

}  // namespace cachewright::detail::cdc
