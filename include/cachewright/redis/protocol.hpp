#pragma once

#include <hiredis/hiredis.h>

#include <array>
#include <charconv>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace cachewright::detail::redis {

/// Commands to send together. Arguments carry their length, so any bytes stay data.
class Pipeline {
 public:
  /// Starts a command that will have `count` words, its name included.
  Pipeline& begin(std::size_t count) {
    ++commands_;
    return head('*', count);
  }

  /// Adds one word, made of the parts.
  template <class... Parts>
  Pipeline& word(const Parts&... parts) {
    const std::size_t size = (std::string_view{parts}.size() + ...);
    if (size > bytes_.capacity())
      reserve(bytes_.size() + size + 4096);  // Or the next word would copy it.
    head('$', size);
    (bytes_.append(parts), ...);
    bytes_ += "\r\n";
    return *this;
  }

  Pipeline& command(std::initializer_list<std::string_view> words) {
    begin(words.size());
    for (const std::string_view each : words) word(each);
    return *this;
  }

  void append(const Pipeline& other) {
    bytes_ += other.bytes_;
    commands_ += other.commands_;
  }

  void reserve(std::size_t size) { bytes_.reserve(size); }

  [[nodiscard]] std::string_view bytes() const noexcept { return bytes_; }
  [[nodiscard]] std::size_t commands() const noexcept { return commands_; }

 private:
  Pipeline& head(char kind, std::size_t number) {
    std::array<char, 24> line{kind};
    char* end = std::to_chars(line.data() + 1, line.data() + 22, number).ptr;
    *end++ = '\r';
    *end++ = '\n';
    bytes_.append(line.data(), static_cast<std::size_t>(end - line.data()));
    return *this;
  }

  std::string bytes_;
  std::size_t commands_ = 0;
};

struct FreeReply {
  void operator()(redisReply* reply) const noexcept { freeReplyObject(reply); }
};

using Reply = std::unique_ptr<redisReply, FreeReply>;

/// Empty for nil and for anything else that is not text.
[[nodiscard]] inline std::string_view text_of(const redisReply& reply) noexcept {
  return reply.str != nullptr ? std::string_view{reply.str, reply.len} : std::string_view{};
}

/// One line of the answer to INFO; empty if it is not there.
[[nodiscard]] inline std::string_view info_field(const redisReply& info, const std::string& name) {
  const std::string_view text = text_of(info);
  const std::size_t at = text.find('\n' + name + ':');
  if (at == std::string_view::npos) return {};
  const std::string_view rest = text.substr(at + name.size() + 2);
  return rest.substr(0, rest.find('\r'));
}

/// Empty for anything that is not an array.
[[nodiscard]] inline std::span<redisReply* const> elements_of(const redisReply& reply) noexcept {
  return {reply.element, reply.elements};
}

}  // namespace cachewright::detail::redis
