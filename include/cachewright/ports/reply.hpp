#pragma once

// How an asynchronous loader or store answers.

#include <atomic>
#include <exception>
#include <memory>
#include <optional>
#include <stop_token>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "cachewright/core/error.hpp"
#include "cachewright/core/scoped.hpp"
#include "cachewright/ports/rows.hpp"
#include "cachewright/runtime/call.hpp"

namespace cachewright {
namespace detail {

enum class Asking : std::uint8_t { to_read, to_write };

/// Where a reply is left. The waiter and the replies share it, so it may outlive the cache.
class ReplySlot : public std::enable_shared_from_this<ReplySlot> {
 public:
  virtual ~ReplySlot() = default;

  /// Only the first to ask may fill it, and must then `deliver`.
  [[nodiscard]] bool claim() noexcept { return !is_claimed_.exchange(true); }

  void deliver(const std::exception_ptr& error) noexcept {
    error_ = error;
    end(State::delivered);
  }

  void drop() noexcept {
    if (claim()) end(State::dropped);
  }

  [[nodiscard]] std::stop_token stop_token() const noexcept { return giving_up_.get_token(); }

  /// Asks, waits, and uses the result. Throws the reply's error. If none comes to a write, throws
  /// `WriteError` (`unknown`).
  static Procedure run(std::shared_ptr<ReplySlot> slot, Waiting waiting, Asking asking) {
    const OnExit giving_up{[&] { slot->give_up(); }};
    slot->ask();
    try {
      const std::stop_callback on_stop{waiting.limits.stop, [&] { slot->give_up(); }};
      co_await waiting.call.wait(slot->ended_, deadline_in(waiting.limits.timeout));
      slot->require_delivered(waiting.limits);
    } catch (const std::exception& error) {
      if (asking == Asking::to_write) throw WriteError{Outcome::unknown, error.what()};
      throw;
    }
    if (slot->error_) std::rethrow_exception(slot->error_);
    slot->use_result();
  }

 private:
  virtual void ask() = 0;
  virtual void use_result() = 0;

  enum class State : std::uint8_t { awaited, delivered, dropped };

  void end(State state) noexcept {
    state_ = state;
    ended_.open();
  }

  void give_up() noexcept {
    if (!claim()) return;
    giving_up_.request_stop();
    ended_.open();
  }

  void require_delivered(const ReplyLimits& limits) const {
    const State state = state_;
    if (state == State::delivered) return;
    if (state == State::dropped) throw Error{"a Reply was destroyed without being called"};
    if (limits.stop.stop_requested()) Call::refuse();
    throw Timeout{"timed out waiting for a Reply to be called"};
  }

  std::atomic<bool> is_claimed_{false};
  std::atomic<State> state_{State::awaited};
  std::exception_ptr error_;
  std::stop_source giving_up_;
  Latch ended_;
};

template <class Result>
struct ResultSlot : ReplySlot {
  std::optional<Result> result;
};

/// What all kinds of reply offer.
template <class Result>
class BasicReply {
 public:
  using Slot = ResultSlot<Result>;

  /// For the library.
  explicit BasicReply(const std::shared_ptr<Slot>& slot)
      : slot_{slot.get(), [slot](Slot* dropped) { dropped->drop(); }}, stop_{slot->stop_token()} {}

  BasicReply(const BasicReply&) = default;
  BasicReply& operator=(const BasicReply&) = default;
  ~BasicReply() = default;

  /// The source keeps its token, so `fetch(reply.stop_token(), std::move(reply))` is safe in either
  /// order of evaluation.
  BasicReply(BasicReply&& other) noexcept { *this = std::move(other); }
  BasicReply& operator=(BasicReply&& other) noexcept {
    slot_ = std::move(other.slot_);
    stop_ = other.stop_;
    return *this;
  }

  /// The callers get `error`, unchanged.
  void fail(const std::exception_ptr& error) const noexcept {
    if (!slot_) return;
    if (!error) return slot_->drop();
    if (slot_->claim()) slot_->deliver(error);
  }

  /// Fires when the cache has given up: after its `timeout`, or because it is being destroyed.
  [[nodiscard]] std::stop_token stop_token() const noexcept { return stop_; }

 protected:
  void send(Result&& result) const noexcept {
    if (!slot_ || !slot_->claim()) return;
    try {
      slot_->result.emplace(std::move(result));
      slot_->deliver(nullptr);
    } catch (...) {
      slot_->deliver(std::current_exception());
    }
  }

 private:
  std::shared_ptr<Slot> slot_;  // The last of these drops the slot.
  std::stop_token stop_;
};

}  // namespace detail

/// Takes the answer of an asynchronous loader or store. Call it or `fail` once, from any thread,
/// also after the cache is gone; later calls do nothing. It can be copied, and if the last copy is
/// destroyed uncalled, the load or write fails. The arguments that came with it live as long as it.
template <class Value>
class Reply : public detail::BasicReply<std::optional<Value>> {
 public:
  using detail::BasicReply<std::optional<Value>>::BasicReply;

  /// Nothing means "no such row".
  void operator()(std::optional<Value> row) const noexcept { this->send(std::move(row)); }
};

/// The same for a write that returns nothing.
template <>
class Reply<void> : public detail::BasicReply<std::monostate> {
 public:
  using BasicReply::BasicReply;

  void operator()() const noexcept { send({}); }
};

/// The same for a batch of keys.
template <class Value>
class BatchReply : public detail::BasicReply<std::vector<std::optional<Value>>> {
 public:
  using detail::BasicReply<std::vector<std::optional<Value>>>::BasicReply;

  /// One for each key, in order.
  void operator()(std::vector<std::optional<Value>> rows) const noexcept {
    this->send(std::move(rows));
  }
};

namespace detail {

template <class AnyReply, class Function, class Use, class... Arguments>
class AskingSlot final : public AnyReply::Slot {
 public:
  AskingSlot(Function function, Use use, Arguments&&... arguments)
      : function_{function}, use_{use}, arguments_{std::move(arguments)...} {}

 private:
  void ask() override {
    const auto self = std::static_pointer_cast<typename AnyReply::Slot>(this->shared_from_this());
    std::apply([&](const auto&... each) { function_(each..., AnyReply{self}); }, arguments_);
  }

  void use_result() override { use_(std::move(*this->result)); }

  Function function_;
  Use use_;
  std::tuple<Arguments...> arguments_;
};

/// Calls `function(arguments..., reply)`, waits for the reply, and gives its result to `use`.
template <class AnyReply, class Function, class Use, class... Arguments>
Procedure ask(Waiting waiting, Asking asking, Function function, Use use, Arguments... arguments) {
  using Slot = AskingSlot<AnyReply, Function, Use, Arguments...>;
  return ReplySlot::run(std::make_shared<Slot>(function, use, std::move(arguments)...), waiting,
                        asking);
}

}  // namespace detail
}  // namespace cachewright
