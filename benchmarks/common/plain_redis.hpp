#pragma once

#include <optional>
#include <string>

#include "common/scratch.hpp"

namespace bench {

/// Cache-aside as the textbooks have it: GET, and on a miss load and SET. No guard of any kind.
class PlainRedis {
 public:
  explicit PlainRedis(const std::string& url, cw::Duration ttl = std::chrono::minutes{5})
      : ttl_{std::to_string(ttl.count())},
        pool_{"Redis", 64, timeout, [url] {
                return std::make_unique<Connection>(cw::detail::redis::Address{url}, timeout);
              }} {}

  /// Throws if Redis fails.
  template <class Load>
  std::optional<Record> get(std::uint64_t key, const Load& load) {
    if (auto hit = cw::detail::decode_value<Record>(run({"GET", name_of(key)}))) return hit;
    std::optional<Record> row = load(key);
    if (row) set(*row);
    return row;
  }

  void set(const Record& row) {
    run({"SET", name_of(row.id), cw::detail::encode_value(row), "PX", ttl_});
  }
  void erase(std::uint64_t key) { run({"DEL", name_of(key)}); }

 private:
  using Connection = cw::detail::redis::Connection;
  static constexpr cw::Duration timeout{1000};

  static std::string name_of(std::uint64_t key) { return "plain:" + std::to_string(key); }

  std::string run(std::initializer_list<std::string_view> words) {
    const auto replies = pool_.borrow()->run(cw::detail::redis::Pipeline{}.command(words));
    return std::string{cw::detail::redis::text_of(*replies.front())};
  }

  std::string ttl_;
  cw::detail::Pool<Connection> pool_;
};

}  // namespace bench
