#pragma once

// Cache-aside as a careful programmer would write it on hiredis and the MySQL client: a connection
// to each for every thread, prepared statements, and the same value bytes as ours. It has no
// guards.

#include "common/scratch.hpp"

namespace bench {

class Baseline {
 public:
  Baseline(Servers& servers, const std::string& name, std::size_t text_size)
      : prefix_{"cw-plain:" + name + ':'},
        redis_{open_redis(cw::detail::redis::Address{servers.redis_url()})},
        mysql_{cw::detail::mysql::Address{servers.mysql_url()}, std::chrono::seconds{60}},
        select_{mysql_.prepare("SELECT version, text FROM " + name + " WHERE id = ?").handle.get()},
        update_{mysql_.prepare("UPDATE " + name + " SET version = version + 1 WHERE id = ?")
                    .handle.get()},
        text_(text_size, '\0') {
    MYSQL_BIND id{};
    id.buffer_type = MYSQL_TYPE_LONGLONG;
    id.buffer = &id_;
    std::array<MYSQL_BIND, 2> columns{id};
    columns[0].buffer = &version_;
    columns[1].buffer_type = MYSQL_TYPE_STRING;
    columns[1].buffer = text_.data();
    columns[1].buffer_length = text_.size();
    columns[1].length = &text_length_;
    check(!mysql_stmt_bind_param(select_, &id) && !mysql_stmt_bind_param(update_, &id) &&
          !mysql_stmt_bind_result(select_, columns.data()));
  }

  Record get(std::uint64_t id) {
    const std::string key = key_of(id);
    const Reply reply = command({"GET", key});
    if (reply->type == REDIS_REPLY_STRING) return decode(*reply);
    id_ = id;
    check(mysql_stmt_execute(select_) == 0 && mysql_stmt_fetch(select_) == 0);
    Record row{id, version_, text_.substr(0, text_length_)};
    mysql_stmt_free_result(select_);
    command({"SET", key, cw::detail::encode_value(row), "EX", "3600"});
    return row;
  }

  /// Every key must be cached.
  std::vector<Record> mget(std::span<const std::uint64_t> ids) {
    const Reply reply = on_keys("MGET", ids);
    std::vector<Record> rows;
    rows.reserve(ids.size());
    for (const redisReply* value : cw::detail::redis::elements_of(*reply))
      rows.push_back(decode(*value));
    return rows;
  }

  void write(std::uint64_t id) {
    id_ = id;
    check(mysql_stmt_execute(update_) == 0);
    forget({&id, 1});
  }

  void forget(std::span<const std::uint64_t> ids) { on_keys("DEL", ids); }

 private:
  using Reply = cw::detail::redis::Reply;
  using Context = std::unique_ptr<redisContext, void (*)(redisContext*)>;

  static void check(bool holds) {
    if (!holds) throw std::runtime_error{"the baseline failed"};
  }

  static Context open_redis(const cw::detail::redis::Address& address) {
    const auto& [host, port] = address.seeds.front();
    Context context{redisConnect(host.c_str(), port), redisFree};
    check(context && context->err == 0);
    if (const auto& [user, password] = address.credentials; !password.empty()) {
      freeReplyObject(redisCommand(context.get(), "AUTH %s %s",
                                   user.empty() ? "default" : user.c_str(), password.c_str()));
    }
    freeReplyObject(redisCommand(context.get(), "SELECT %d", int{address.database}));
    return context;
  }

  static Record decode(const redisReply& value) {
    return cw::detail::decode_value<Record>({value.str, value.len}).value();
  }

  [[nodiscard]] std::string key_of(std::uint64_t id) const { return prefix_ + std::to_string(id); }

  Reply on_keys(const char* name, std::span<const std::uint64_t> ids) {
    std::vector<std::string> words{name};
    for (const std::uint64_t id : ids) words.push_back(key_of(id));
    return command(words);
  }

  template <class Words = std::initializer_list<std::string_view>>
  Reply command(const Words& words) {
    starts_.clear();
    sizes_.clear();
    for (const std::string_view word : words) {
      starts_.push_back(word.data());
      sizes_.push_back(word.size());
    }
    Reply reply{static_cast<redisReply*>(redisCommandArgv(
        redis_.get(), static_cast<int>(starts_.size()), starts_.data(), sizes_.data()))};
    check(reply && reply->type != REDIS_REPLY_ERROR);
    return reply;
  }

  std::string prefix_;
  Context redis_;
  cw::detail::mysql::Connection mysql_;  // Only opens the session; the calls are the library's own.
  MYSQL_STMT* select_;
  MYSQL_STMT* update_;
  std::uint64_t id_ = 0;
  std::int64_t version_ = 0;
  std::string text_;
  unsigned long text_length_ = 0;
  std::vector<const char*> starts_;
  std::vector<std::size_t> sizes_;
};

}  // namespace bench
