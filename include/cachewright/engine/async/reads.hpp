#pragma once

// Reads without a thread. Keys that arrive together take the first steps of `Read` in company: one
// look-up in the shared tier, and one call of a batch loader. A key leaves its company as soon as
// it has an answer or would have to wait for another caller, so it holds up nobody.

#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <tuple>
#include <vector>

#include "cachewright/engine/async/calls.hpp"
#include "cachewright/engine/read.hpp"

namespace cachewright::detail {

/// Thread-safe.
class AsyncReads {
 public:
  AsyncReads(const Engine& engine, AsyncCalls& calls) noexcept
      : parts_{engine.parts()}, own_source_{engine.source()}, calls_{calls} {}

  /// There is at least one key. Throws `Overloaded` if too many reads are under way.
  void add(AnyKeys keys, bool is_fresh, std::unique_ptr<ReadRequest> request,
           AsyncRequest::Kind kind) {
    calls_.admit(*request, kind);
    request->unanswered = keys.size();
    Asks asks;
    for (std::size_t at = 0; at < keys.size(); ++at)
      asks.push_back(*new Ask{*request, at, parts_.settings.key_type->copy(keys[at]), is_fresh});
    std::ignore = request.release();  // Its last key to be answered posts it.
    if (keys.size() > 1 || is_fresh) return start_lanes(asks);
    send_on(*asks.pop_front(), first_step());
  }

 private:
  static constexpr std::size_t most_a_look_up = 128;
  static constexpr std::size_t most_a_load = 1024;
  static constexpr std::size_t most_lanes = 16;
  /// While a batch is being loaded, the next goes on gathering, up to this long after its start.
  static constexpr Duration gathering_time{2};

  /// One key of a request.
  struct Ask : Listed<Ask>, Stocked {
    Ask(ReadRequest& its_request, std::size_t its_index, OwnedKey its_key, bool fresh) noexcept
        : request{its_request}, index{its_index}, key{std::move(its_key)}, is_fresh{fresh} {}

    /// After a failure that may have been another key's.
    void start_over() noexcept {
      const bool is_counted = miss->is_counted;
      miss.emplace(key.get()).is_counted = is_counted;
    }

    ReadRequest& request;
    const std::size_t index;
    const OwnedKey key;
    const bool is_fresh;
    bool has_followed = false;
    std::optional<Miss> miss{key.get()};
  };

  /// Owns them.
  struct Asks : LinkedList<Ask> {
    Asks() = default;
    Asks(const Asks&) = delete;
    Asks& operator=(const Asks&) = delete;
    ~Asks() {
      while (Ask* ask = pop_front()) delete ask;
    }
  };

  /// Takes some keys through one step, or through all.
  class Company final : public AsyncCalls::Member {
   public:
    Company(AsyncReads& all, const Ask& first, ReadStep step)
        : Member{all.calls_, AsyncCalls::Share::loaders, all.parts_.settings.timeout},
          all_{all},
          mode_{.is_fresh = first.is_fresh, .step = step},
          ended_{step == ReadStep::load ? std::make_shared<Latch>() : nullptr},
          read_{all.parts_, all.source_of(first), mode_, *this, {}, 0} {
      if (!is_gathered(step)) on_unwanted_.emplace(first.request.unwanted, GiveUp{this});
    }

    Asks asks;  // Guarded by the mutex of `AsyncReads` while it is gathering.

   private:
    struct GiveUp {
      void operator()() const noexcept {
        company->note_unwanted();
        company->interrupt();
      }

      Company* company;
    };

    [[nodiscard]] Context inner_context() noexcept override { return {nullptr, &read_.leader()}; }

    Procedure start() override {
      if (mode_.step == ReadStep::load) {
        const LastLoad last = all_.load_ahead_of(*this);
        if (last.ended) co_await wait(*last.ended, last.gather_until);
      }
      all_.close(*this, mode_.step, ended_);
      require_not_stopped();
      read_.leader().look_at_clock();
      std::vector<Miss*> misses = list_misses();
      Misses rest = misses;
      if (mode_.step == ReadStep::load) {
        rest = read_.begin(rest);
        pass_on([](const Miss& miss) { return miss.role != Role::leader; }, nullptr);
      }
      while (!rest.empty()) {
        const Misses some = rest.first(std::min(rest.size(), Read::most_keys));
        rest = rest.subspan(some.size());
        co_await read_.run(some);
        renew_deadline();
      }
    }

    void conclude(const std::exception_ptr& failure) noexcept override {
      all_.close(*this, mode_.step, nullptr);
      if (failure && is_gathered(mode_.step) && asks.size() > 1 && !is_everyones(failure)) {
        for (Ask* ask = asks.first(); ask != nullptr;) {
          Ask& each = *std::exchange(ask, asks.after(*ask));
          if (each.miss->role == Role::done) continue;
          asks.remove(each);
          each.start_over();
          all_.send_on(each, ReadStep::all);
        }
      }
      pass_on([](const Miss&) { return true; }, failure);
      if (ended_) ended_->open();
    }

    [[nodiscard]] std::vector<Miss*> list_misses() const {
      std::vector<Miss*> misses;
      misses.reserve(asks.size());
      for (Ask* ask = asks.first(); ask != nullptr; ask = asks.after(*ask))
        misses.push_back(&*ask->miss);
      return misses;
    }

    /// Answers the keys that satisfy `is_leaving`, or sends them to their next step.
    void pass_on(bool (*is_leaving)(const Miss&), const std::exception_ptr& failure) noexcept {
      LinkedList<WorkItem> answered;
      for (Ask* ask = asks.first(); ask != nullptr;) {
        Ask& each = *std::exchange(ask, asks.after(*ask));
        if (!is_leaving(*each.miss)) continue;
        asks.remove(each);
        if (each.miss->role == Role::done || failure) {
          answer(each, failure, answered);
        } else {
          all_.send_on(each, all_.step_after(mode_.step, each));
        }
      }
      all_.calls_.call_back(answered);
    }

    AsyncReads& all_;
    const ReadMode mode_;
    const std::shared_ptr<Latch> ended_;
    Read read_;
    std::optional<std::stop_callback<GiveUp>> on_unwanted_;
  };

  struct LastLoad {
    std::shared_ptr<Latch> ended;
    Deadline gather_until;
  };

  static bool is_gathered(ReadStep step) noexcept {
    return step == ReadStep::look_up || step == ReadStep::load;
  }

  /// Whether the keys would fail as much, one at a time.
  static bool is_everyones(const std::exception_ptr& failure) noexcept {
    try {
      std::rethrow_exception(failure);
    } catch (const Unavailable&) {
      return true;
    } catch (const Overloaded&) {
      return true;
    } catch (...) {
      return false;
    }
  }

  static void answer(Ask& ask, const std::exception_ptr& failure,
                     LinkedList<WorkItem>& answered) noexcept {
    ReadRequest& request = ask.request;
    if (ask.miss->role == Role::done) {
      request.results[ask.index] = std::move(ask.miss->result);
    } else {
      request.fail(failure);
    }
    delete &ask;
    if (--request.unanswered == 0) answered.push_back(request);
  }

  [[nodiscard]] Source& source_of(const Ask& ask) const noexcept {
    return ask.request.source ? *ask.request.source : *own_source_;
  }

  [[nodiscard]] ReadStep loading_step() const noexcept {
    return own_source_ != nullptr && own_source_->can_batch() ? ReadStep::load : ReadStep::all;
  }

  [[nodiscard]] ReadStep first_step() const noexcept {
    return parts_.remote != nullptr ? ReadStep::look_up : loading_step();
  }

  /// A key that has followed a load in vain joins a company once more, and then goes alone.
  [[nodiscard]] ReadStep step_after(ReadStep last, Ask& ask) const noexcept {
    Role& role = ask.miss->role;
    if (role == Role::follower) {
      const bool is_first = !std::exchange(ask.has_followed, true);
      return is_first && loading_step() == ReadStep::load ? ReadStep::follow : ReadStep::all;
    }
    role = Role::undecided;
    if (last == ReadStep::follow) return first_step();
    return last == ReadStep::look_up ? loading_step() : ReadStep::all;
  }

  Company*& gathering_for(ReadStep step) noexcept {
    return step == ReadStep::load ? next_load_ : next_look_up_;
  }

  /// Takes the key over. If it cannot go on, it fails.
  void send_on(Ask& ask, ReadStep step) noexcept {
    Asks one;
    one.push_back(ask);
    try {
      if (!is_gathered(step)) return static_cast<void>(start(one, 1, step));
      const std::scoped_lock lock{mutex_};
      Company*& company = gathering_for(step);
      if (company == nullptr) {
        company = start(one, 1, step);
      } else {
        company->asks.push_back(*one.pop_front());
      }
      if (company->asks.size() >= (step == ReadStep::load ? most_a_load : most_a_look_up))
        company = nullptr;
    } catch (...) {
      fail(one);
    }
  }

  /// For the keys of one request. An asynchronous loader of one key is given several at a time.
  void start_lanes(Asks& asks) noexcept try {
    const Source& source = source_of(*asks.first());
    std::size_t lanes = source.is_async() && !source.can_batch() ? most_lanes : 1;
    for (; !asks.empty(); --lanes) start(asks, (asks.size() + lanes - 1) / lanes, ReadStep::all);
  } catch (...) {
    fail(asks);
  }

  /// Takes the first `count` of `asks`, unless it throws.
  Company* start(Asks& asks, std::size_t count, ReadStep step) {
    auto company = std::make_unique<Company>(*this, *asks.first(), step);
    Company* const started = company.get();
    for (; count > 0; --count) company->asks.push_back(*asks.pop_front());
    const OnExit giving_back{[&] {
      while (company && !company->asks.empty()) asks.push_back(*company->asks.pop_front());
    }};
    calls_.start(company);
    return started;
  }

  /// While handling an exception.
  void fail(Asks& asks) noexcept {
    LinkedList<WorkItem> answered;
    while (Ask* ask = asks.pop_front()) answer(*ask, std::current_exception(), answered);
    calls_.call_back(answered);
  }

  /// The load that `company` is to go on gathering behind, if any.
  LastLoad load_ahead_of(const Company& company) noexcept {
    const std::scoped_lock lock{mutex_};
    const bool waits = next_load_ == &company && last_load_.ended && !last_load_.ended->is_open() &&
                       !has_passed(last_load_.gather_until);
    return waits ? last_load_ : LastLoad{};
  }

  /// No more keys join it. With `ended`, its load is about to start.
  void close(const Company& company, ReadStep step, const std::shared_ptr<Latch>& ended) noexcept {
    if (!is_gathered(step)) return;
    const std::scoped_lock lock{mutex_};
    if (gathering_for(step) == &company) gathering_for(step) = nullptr;
    if (ended) last_load_ = {ended, deadline_in(gathering_time)};
  }

  const Parts& parts_;
  Source* const own_source_;  // Null where callers bring the loader.
  AsyncCalls& calls_;
  std::mutex mutex_;  // Guards all below.
  Company* next_look_up_ = nullptr;
  Company* next_load_ = nullptr;
  LastLoad last_load_;
};

}  // namespace cachewright::detail
