#pragma once

#include <cstdint>
#include <string_view>

namespace cachewright {

/// Whose JSON a message is. For Canal, that is `flatMessage`.
enum class MessageFormat : std::uint8_t { canal, debezium, maxwell };

/// A message with what its queue says about it, which Debezium's flattened rows need.
struct CdcMessage {
  /// Empty for a tombstone.
  std::string_view value{};
  /// The key of a Kafka message, as JSON.
  std::string_view key{};
  /// The topic, or a routing key.
  std::string_view topic{};
};

}  // namespace cachewright
