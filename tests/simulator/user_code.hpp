#pragma once

// Keys, values and hooks that take their time, throw and hang.

#include <map>
#include <stdexcept>

#include "world.hpp"

namespace simulator {

/// How often a process's own code misbehaves.
struct Mischief {
  double throws = 0;
  double hangs = 0;
  bool has_weak_hash = false;
};

inline Mischief mischief;

struct UserError : std::runtime_error {
  UserError() : std::runtime_error{"thrown by user code"} {}
};

/// For code that is called too often to wait in, or must not.
inline void maybe_throw(double share = 1) {
  const InSimulator own;
  if (mischief.throws > 0 && world->chance(mischief.throws * share)) throw UserError{};
}

/// Other threads run meanwhile, so any lock that the library held here would be seen as a hang.
inline void misbehave(Time usual) {
  const InSimulator own;
  world->expect(!cw::detail::this_thread.is_upkeep,
                "promise 6: user code runs on an upkeep thread");
  world->sleep(world->chance(mischief.hangs) ? world->between(2s, 14s)
                                             : world->between(0ms, usual));
  maybe_throw();
}

struct Writing;

struct Key {
  int id;
  Writing* writing = nullptr;  // Tells the store whose write it is. It is no part of the key.

  bool operator==(const Key& other) const {
    maybe_throw(0.05);
    return id == other.id;
  }
};

/// One version of a row. Each process counts those that it holds.
class Value {
 public:
  Value(int key, int version) : key_{key}, version_{version} { count(+1); }
  Value(const Value& other) : Value{other.key_, other.version_} {}
  Value& operator=(const Value&) = delete;
  ~Value() { count(-1); }

  [[nodiscard]] int key() const noexcept { return key_; }
  [[nodiscard]] int version() const noexcept { return version_; }
  [[nodiscard]] static int held_by(const Process& process) { return held[process.number]; }

 private:
  void count(int change) const noexcept { held[owner_] += change; }

  static inline std::array<int, 256> held{};

  int key_;
  int version_;
  unsigned owner_ = world->process().number;
};

}  // namespace simulator

template <>
struct std::hash<simulator::Key> {
  std::size_t operator()(const simulator::Key& key) const {
    simulator::maybe_throw(0.05);
    return static_cast<std::size_t>(simulator::mischief.has_weak_hash ? key.id % 3 : key.id);
  }
};

template <>
struct cw::Codec<simulator::Key> {
  static std::string encode(const simulator::Key& key) {
    simulator::maybe_throw(0.1);
    return std::to_string(key.id);
  }

  static std::optional<simulator::Key> decode(std::string_view text) {
    simulator::maybe_throw(0.1);
    return simulator::Key{std::stoi(std::string{text})};
  }
};

template <>
struct cw::Codec<simulator::Value> {
  static std::string encode(const simulator::Value& value) {
    simulator::maybe_throw();
    return std::to_string(value.key()) + ' ' + std::to_string(value.version());
  }

  static std::optional<simulator::Value> decode(std::string_view bytes) {
    simulator::maybe_throw();
    const std::string text{bytes};
    return simulator::Value{std::stoi(text), std::stoi(text.substr(text.find(' ')))};
  }
};
