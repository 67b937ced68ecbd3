#pragma once

#include <string>
#include <string_view>

#include "cachewright/cdc/messages/json.hpp"

namespace cachewright::detail::cdc {

/// Cuts a stream into messages, one a line or pretty-printed, and finds the next one after one that
/// is broken. Between messages it skips byte-order marks, `/* comments */`, and the punctuation of
/// a list. Any other line there is passed on whole.
class MessageSplitter {
 public:
  /// Calls `take(text, first line)` for each message that `chunk` completes. One that is too long
  /// is cut just past the limit.
  template <class Take>
  void feed(std::string_view chunk, Take take) {
    std::size_t from = 0;  // What comes before is in `partial_`, or belongs to no message.
    const auto end_at = [&](std::size_t at) {
      const std::string_view last = chunk.substr(from, at - from);
      if (!partial_.empty()) keep(last);
      take(partial_.empty() ? last : partial_, first_line_);
      partial_.clear();
      state_ = State::between;
    };
    for (std::size_t at = 0; at < chunk.size(); ++at) {
      if (state_ == State::string) at = skip_plain_text(chunk, at);
      const char each = chunk[at];
      if (is_cut_short_by(each)) end_at(at);
      if (state_ == State::between) {
        from = at;
        begin_with(each);
      } else if (is_completed_by(each)) {
        end_at(at + 1);
      }
      if (state_ == State::comment) partial_.clear();
      if (each == '\n' ? previous_ != '\r' : each == '\r') ++line_;
      previous_ = each;
    }
    if (state_ != State::between && state_ != State::comment) keep(chunk.substr(from));
  }

  /// At the end of the stream.
  template <class Take>
  void finish(Take take) {
    if (state_ == State::comment) partial_ = "/*";
    if (!partial_.empty()) take(std::exchange(partial_, {}), first_line_);
    state_ = State::between;
  }

 private:
  enum class State : std::uint8_t { between, structure, string, escape, slash, comment, stray };

  static bool is_line_end(char each) noexcept { return each == '\n' || each == '\r'; }

  /// Stops at the chunk's last byte at the latest.
  static std::size_t skip_plain_text(std::string_view chunk, std::size_t at) noexcept {
    while (at + 1 < chunk.size() && chunk[at] != '"' && chunk[at] != '\\' &&
           !is_line_end(chunk[at]))
      ++at;
    return at;
  }

  void keep(std::string_view bytes) {
    partial_.append(bytes.substr(0, max_message_bytes + 1 - partial_.size()));
  }

  /// A brace at the start of a line begins a message, unless a value is due there.
  [[nodiscard]] bool is_cut_short_by(char each) const noexcept {
    if (state_ == State::between || state_ == State::comment) return false;
    if (state_ != State::structure) return is_line_end(each);
    if (each != '{' || !is_line_end(previous_)) return false;
    const bool is_value_due =
        last_mark_ == ':' || last_mark_ == '[' || (last_mark_ == ',' && lists_ > 0);
    return !is_pretty_ || !is_value_due;
  }

  void begin_with(char each) noexcept {
    if (std::string_view{" \t\r\n,[]\xEF\xBB\xBF"}.contains(each)) return;
    first_line_ = line_;
    depth_ = 1;
    lists_ = 0;
    is_pretty_ = false;
    last_mark_ = each;
    state_ = each == '{' ? State::structure : each == '/' ? State::slash : State::stray;
  }

  bool is_completed_by(char each) noexcept {
    switch (state_) {
      case State::structure:
        if (each == '"') state_ = State::string;
        if (each > ' ') last_mark_ = each;
        if (is_line_end(each) && depth_ == 1 && last_mark_ == '{') is_pretty_ = true;
        lists_ += (each == '[' ? 1 : 0) - (each == ']' ? 1 : 0);
        depth_ += (each == '{' ? 1 : 0) - (each == '}' ? 1 : 0);
        return depth_ == 0;
      case State::string:
        state_ = each == '"' ? State::structure : each == '\\' ? State::escape : State::string;
        break;
      case State::escape:
        state_ = State::string;
        break;
      case State::slash:
        state_ = each == '*' ? State::comment : State::stray;
        break;
      case State::comment:
        if (previous_ == '*' && each == '/') state_ = State::between;
        break;
      default:
        break;
    }
    return false;
  }

  State state_ = State::between;
  std::string partial_;
  std::int64_t depth_ = 0;
  std::int64_t lists_ = 0;
  bool is_pretty_ = false;  // Its opening brace ended a line.
  char previous_ = '\n';
  char last_mark_ = 0;  // The last character of the structure that is not blank.
  std::uint64_t line_ = 1;
  std::uint64_t first_line_ = 1;
};

}  // namespace cachewright::detail::cdc
