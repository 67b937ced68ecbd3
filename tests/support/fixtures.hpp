#pragma once

// What the tests share.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include <atomic>
#include <functional>
#include <latch>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "cachewright/cachewright.hpp"
#include "cachewright/testing/memory_store.hpp"
#include "support/process.hpp"

namespace cw = cachewright;
using namespace std::chrono_literals;

namespace support {

using testing::HasSubstr;

/// Matches a callable that throws `Failure` with `text` in its message.
template <class Failure>
auto fails_with(const std::string& text) {
  return testing::ThrowsMessage<Failure>(HasSubstr(text));
}

inline auto fails_as(cw::Outcome outcome) {
  return testing::Throws<cw::WriteError>(testing::Property(&cw::WriteError::outcome, outcome));
}

/// A hook that counts the background errors of one type.
template <class Failure = std::exception, class Counter>
cw::EventHook counting(Counter& errors) {
  return [&errors](const cw::Event& event) {
    if (event.kind != cw::Event::Kind::error) return;
    if (testing::Value([&] { std::rethrow_exception(event.error); }, testing::Throws<Failure>()))
      ++errors;
  };
}

template <class Value>
std::optional<Value> copy_of(const cw::Ref<Value>& handle) {
  return handle ? std::optional{*handle} : std::nullopt;
}

/// libstdc++ waits in compiled code, where ThreadSanitizer cannot see it, so this looks once more.
class Latch : public std::latch {
 public:
  using latch::latch;

  void wait() const noexcept {
    latch::wait();
    static_cast<void>(try_wait());
  }

  void arrive_and_wait() noexcept {
    count_down();
    wait();
  }
};

/// Runs `work(index)` on `count` threads that start together.
inline void in_parallel(int count, const std::function<void(int)>& work) {
  Latch ready{count};
  std::vector<std::jthread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      ready.arrive_and_wait();
      work(index);
    });
  }
}

/// Holds the first thread that passes until the test lets it go.
class Gate {
 public:
  void pass() {
    if (is_used_.exchange(true)) return;
    arrived_.count_down();
    opened_.wait();
  }
  void await_arrival() const { arrived_.wait(); }
  void open() { opened_.count_down(); }

 private:
  std::atomic<bool> is_used_{false};
  Latch arrived_{1};
  Latch opened_{1};
};

using Row = std::optional<std::string>;
using Options = cw::Options<int, std::string>;
using Aside = cw::CacheAside<int, std::string>;
using Reading = cw::ReadThrough<int, std::string>;
using Through = cw::WriteThrough<int, std::string>;
using Behind = cw::WriteBehind<int, std::string>;

/// A store with no atomic update, whose hooks get the key. Set them before other threads use it.
class MemoryStore {
 public:
  Row load(int key) {
    ++loads;
    Row row = peek(key);
    if (after_load) after_load(key);
    return row;
  }

  std::vector<Row> load_many(const std::vector<int>& keys) {
    ++batches;
    std::vector<Row> rows;
    rows.reserve(keys.size());
    for (const int key : keys) rows.push_back(load(key));
    return rows;
  }

  void save(int key, const std::string& value) {
    if (before_save) before_save(key, value);
    set(key, value);
    ++saves;
    if (after_save) after_save(key);
  }

  void erase(int key) { set(key, std::nullopt); }

  [[nodiscard]] Row peek(int key) const { return rows_.peek(key); }
  void set(int key, Row row) { rows_.set(key, std::move(row)); }

  std::atomic<int> loads{0};
  std::atomic<int> batches{0};
  std::atomic<int> saves{0};
  std::function<void(int)> after_load;
  std::function<void(int, const std::string&)> before_save;
  std::function<void(int)> after_save;

 private:
  cw::testing::MemoryStore<int, std::string> rows_;
};

/// Reads `key` on another thread, and holds the load, with the row already read, until destroyed.
class HeldRead {
 public:
  HeldRead(Reading& cache, MemoryStore& store, int key) {
    store.after_load = [gate = gate_](int) { gate->pass(); };
    reader_ = std::jthread{[&cache, key] { static_cast<void>(cache.get(key)); }};
    gate_->await_arrival();
  }
  HeldRead(const HeldRead&) = delete;
  HeldRead& operator=(const HeldRead&) = delete;
  ~HeldRead() { gate_->open(); }

 private:
  std::shared_ptr<Gate> gate_ = std::make_shared<Gate>();
  std::jthread reader_;
};

struct User {
  std::uint64_t id = 0;
  std::string name;
  std::int64_t balance = 0;
  bool operator==(const User&) const = default;
};
CACHEWRIGHT_FIELDS(User, id, name, balance)

}  // namespace support
