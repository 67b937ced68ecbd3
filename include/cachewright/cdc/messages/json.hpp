#pragma once

#include <simdjson.h>

#include <charconv>
#include <string>
#include <vector>

#include "cachewright/codec/key_text.hpp"
#include "cachewright/codec/text.hpp"
#include "cachewright/core/error.hpp"

namespace cachewright {

/// A longer CDC message is not read, and clears the caches.
inline constexpr std::size_t max_message_bytes = std::size_t{32} << 20;

namespace detail::cdc {

/// A value in a `JsonParser`'s array, where its descendants follow it.
struct Json {
  enum class Kind : std::uint8_t { absent, null, boolean, number, string, array, object };

  struct Iterator {
    const Json& operator*() const noexcept { return *at; }
    void operator++() noexcept { at += 1 + at->descendants; }
    bool operator==(const Iterator&) const = default;

    const Json* at;
  };

  [[nodiscard]] Iterator begin() const noexcept { return {this + 1}; }
  [[nodiscard]] Iterator end() const noexcept { return {this + 1 + descendants}; }
  [[nodiscard]] bool is(Kind wanted) const noexcept { return kind == wanted; }

  /// A member, whatever its letter case, or else an absent value.
  const Json& operator[](std::string_view wanted) const noexcept {
    for (const Json& member : *this) {
      if (same_letters(member.name, wanted)) return member;
    }
    return none();
  }

  [[nodiscard]] static const Json& none() noexcept {
    static constexpr Json absent{{}, {}, 0, Kind::absent};
    return absent;
  }

  std::string_view name;
  std::string_view text;  // A string's content, or a number or boolean as it was written.
  std::uint32_t descendants;
  Kind kind;
};

/// simdjson's own tree refuses integers past 64 bits, which a DECIMAL column may hold.
class JsonParser {
 public:
  /// The result lasts until the next call. Throws `InvalidArgument`, with the place if it is known.
  const Json& parse(std::string_view text) {
    require(text.size() <= max_message_bytes, "the message is longer than 32 MiB");
    require(trimmed(text).starts_with('{'), "the message is not a JSON object");
    padded_.assign(text).append(simdjson::SIMDJSON_PADDING, ' ');
    values_.clear();
    last_read_ = nullptr;
    simdjson::ondemand::document document;
    if (const auto error =
            parser_.iterate(padded_.data(), text.size(), padded_.size()).get(document)) {
      throw InvalidArgument{std::string{"malformed JSON: "} + simdjson::error_message(error)};
    }
    const char* at = nullptr;
    try {
      add({}, document.get_value(), 0);
      if (document.current_location().get(at) != simdjson::SUCCESS) return values_.front();
    } catch (const simdjson::simdjson_error&) {
      at = last_read_;
    }
    const std::size_t offset = at != nullptr ? static_cast<std::size_t>(at - padded_.data()) : 0;
    throw InvalidArgument{"malformed JSON near byte " + std::to_string(offset + 1)};
  }

 private:
  using Type = simdjson::ondemand::json_type;
  static constexpr int max_depth = 128;

  void add(std::string_view name, simdjson::ondemand::value value, int depth) {
    require(depth < max_depth, "the message is nested more than 128 deep");
    const std::size_t index = values_.size();
    const std::string_view token = value.raw_json_token();
    last_read_ = token.data();
    const Type type = value.type();
    if (type == Type::string)
      return values_.push_back({name, value.get_string(), 0, Json::Kind::string});
    if (type != Type::object && type != Type::array) return add_atom(name, token);
    values_.push_back({name, {}, 0, type == Type::object ? Json::Kind::object : Json::Kind::array});
    if (type == Type::object) {
      for (simdjson::ondemand::field member : value.get_object()) {
        const std::string_view key = member.unescaped_key();
        add(key, member.value(), depth + 1);
      }
    } else {
      for (simdjson::ondemand::value element : value.get_array()) add({}, element, depth + 1);
    }
    values_[index].descendants = static_cast<std::uint32_t>(values_.size() - index - 1);
  }

  void add_atom(std::string_view name, std::string_view token) {
    token = token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
    Json::Kind kind = token == "null" ? Json::Kind::null : Json::Kind::boolean;
    if (token != "null" && token != "true" && token != "false") {
      kind = Json::Kind::number;
      double number = 0;
      const char* const end = std::to_address(token.end());
      if (std::from_chars(std::to_address(token.begin()), end, number).ptr != end) {
        throw simdjson::simdjson_error{simdjson::NUMBER_ERROR};
      }
    }
    values_.push_back({name, kind == Json::Kind::null ? std::string_view{} : token, 0, kind});
  }

  simdjson::ondemand::parser parser_;
  std::string padded_;
  std::vector<Json> values_;
  const char* last_read_ = nullptr;
};

}  // namespace detail::cdc
}  // namespace cachewright
