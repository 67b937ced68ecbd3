#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/cache/options.hpp"
#include "cachewright/codec/key_text.hpp"
#include "cachewright/codec/value_bytes.hpp"
#include "cachewright/engine/settings.hpp"

namespace cachewright::detail {

/// Whether keys and values have a form outside this process.
template <class Key, class Value>
concept Shareable = Nameable<Key> && Encodable<Value>;

/// Gives `row` its node, if there is a value.
template <class Key, class Value>
void set_value(Row& row, std::optional<Value>&& value) {
  row.node = value ? TypedNode<Key, Value>::make(row.key, std::move(*value), &row.conditions)
                   : OwnedNode{};
}

/// Holds a cache's options, and applies the typed ones for the engine.
template <class Key, class Value>
class TypedRows final : public RowType {
 public:
  explicit TypedRows(Options<Key, Value>&& options) noexcept : options_{std::move(options)} {}

  [[nodiscard]] Settings settings(MakeStrategy make_strategy) const noexcept {
    const Options<Key, Value>& own = options_;
    return {.key_type = &key_type<Key>,
            .value_type = &ValueNode::type,
            .absence_type = &AbsenceNode::type,
            .make_strategy = make_strategy,
            .is_shareable = is_shareable,
            .capacity = own.capacity,
            .ttl = own.ttl,
            .remote = own.remote.get(),
            .has_ttl_for = static_cast<bool>(own.ttl_for),
            .ttl_jitter = own.ttl_jitter,
            .absent_ttl = own.absent_ttl,
            .has_tags_for = static_cast<bool>(own.tags_for),
            .has_identity = static_cast<bool>(own.identity),
            .has_weigher = static_cast<bool>(own.weigher),
            .timeout = own.timeout,
            .load_limit = own.load_limit.get(),
            .refresh_ahead = own.refresh_ahead,
            .stale_if_error = own.stale_if_error,
            .max_staleness = own.max_staleness,
            .double_delete_delay = own.double_delete_delay,
            .write_without_remote = own.write_without_remote,
            .on_removal = RemovalHook::of<ValueNode>(own.on_removal),
            .on_event = &own.on_event,
            .clock = own.clock};
  }

  OwnedNode make_absence(const Row& row) const override {
    return AbsenceNode::make(row.key, {}, &row.conditions);
  }

  std::string text_of([[maybe_unused]] const AnyKey& key) const override {
    if constexpr (is_shareable) return key_text(key_in<Key>(key));
    return {};
  }

  OwnedKey parse([[maybe_unused]] std::string_view text) const override {
    if constexpr (is_shareable) {
      if (const auto key = parse_key<Key>(text)) return OwnedKey::copy_of<Key>(any_key(*key));
    }
    return {};
  }

  std::string encode([[maybe_unused]] const Node& node) const override {
    if constexpr (is_shareable) return encode_value(ValueNode::of(node).value());
    return {};
  }

  OwnedNode decode([[maybe_unused]] const Row& row,
                   [[maybe_unused]] std::string_view bytes) const override {
    if constexpr (is_shareable) {
      if (std::optional<Value> value = decode_value<Value>(bytes))
        return ValueNode::make(row.key, std::move(*value), &row.conditions);
    }
    return {};
  }

  std::size_t weight_of(const Row& row) const override {
    return detail::weight_of(options_.weigher, key_in<Key>(row.key),
                             ValueNode::of(*row.node).value());
  }

  Duration ttl_for(const Row& row) const override {
    return options_.ttl_for(key_in<Key>(row.key), ValueNode::of(*row.node).value());
  }

  std::vector<Tag> tags_for(const AnyKey& key) const override {
    return options_.tags_for(key_in<Key>(key));
  }

  std::optional<std::string> identity(const AnyKey& key) const override {
    return options_.identity(key_in<Key>(key));
  }

  /// For an audit.
  static bool are_equal(const Node& one, const Node& other) {
    const Value& left = ValueNode::of(one).value();
    const Value& right = ValueNode::of(other).value();
    if constexpr (HasCodec<Value> && std::equality_comparable<Value>) {
      return left == right;
    } else {
      return encode_value(left) == encode_value(right);
    }
  }

 private:
  using ValueNode = TypedNode<Key, Value>;
  using AbsenceNode = TypedNode<Key, NoValue>;

  static constexpr bool is_shareable = Shareable<Key, Value>;

  const Options<Key, Value> options_;
};

}  // namespace cachewright::detail
