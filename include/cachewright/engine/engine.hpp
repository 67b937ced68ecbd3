#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <span>

#include "cachewright/core/function_ref.hpp"
#include "cachewright/core/linked_list.hpp"
#include "cachewright/engine/settings.hpp"
#include "cachewright/engine/targets.hpp"
#include "cachewright/engine/trust.hpp"
#include "cachewright/engine/unit_of_work.hpp"
#include "cachewright/guard/filter_options.hpp"
#include "cachewright/monitor/explanation.hpp"
#include "cachewright/monitor/request_sample.hpp"
#include "cachewright/monitor/stats.hpp"

namespace cachewright::detail {

class Monitor;
struct Parts;

/// The caller's side of a `get_async`.
class AsyncRequest : public Listed<AsyncRequest> {
 public:
  virtual ~AsyncRequest() = default;

  void set_result(Ref<Node> value, const std::exception_ptr& error) noexcept {
    value_ = std::move(value);
    error_ = error;
  }

  void call_back() { answer(std::move(value_), error_); }

 private:
  virtual void answer(Ref<Node> value, const std::exception_ptr& error) = 0;

  Ref<Node> value_;
  std::exception_ptr error_;
};

/// Calls its argument with batches of keys, until that returns false.
using KeyScan = FunctionRef<void(FunctionRef<bool(AnyKeys)>)>;
using AreEqual = bool (*)(const Node&, const Node&);

/// One cache, apart from its types: the owner of its parts, and the way in for blocking calls. See
/// the policies for what each call promises. A call may go on after the cache is destroyed, so each
/// keeps the engine alive meanwhile.
class Engine : Counted {
 public:
  /// Ends the background work, and gives up the cache's reference.
  struct Close {
    void operator()(Engine* engine) const noexcept;
  };
  using Owner = std::unique_ptr<Engine, Close>;

  /// `source` is null where callers bring the loader.
  [[nodiscard]] static Owner make(std::unique_ptr<RowType> type, const Settings& settings,
                                  std::unique_ptr<Source> source);

  /// Returns once no loader or hook is running in the background, or will.
  void stop() noexcept;
  [[nodiscard]] const std::atomic<bool>& is_stopped() const noexcept { return is_stopped_; }
  [[nodiscard]] Pin keep() const noexcept { return Pin::share(*this, destroy); }

  /// Throws in a forked child.
  void require_here() const { home_.require_here("this cache"); }

  [[nodiscard]] const Settings& settings() const noexcept { return settings_; }
  [[nodiscard]] Source* source() const noexcept { return source_.get(); }
  [[nodiscard]] LocalTier& values() noexcept { return values_; }
  [[nodiscard]] const Parts& parts() const noexcept;

  /// Whether a value that is found at `hit_time(now)` needs nothing more.
  [[nodiscard, gnu::always_inline]] bool is_plain(Instant now) const noexcept {
    return trust_.is_plain(values_.clock().system_time(now));
  }

  /// Where it is not plain: shows a read to the audit and the sample, and returns whether the
  /// in-process tier may answer.
  bool observe(const AnyKey& key, Instant now);

  /// A value that is found at this time has not expired, and is not due for a refresh.
  [[nodiscard]] Instant hit_time(Instant now) const noexcept { return now + margin_.count(); }

  /// Returns whether the in-process tier knows the answer, and puts that in `value`.
  [[nodiscard]] bool peek(const AnyKey& key, Instant now, Ref<Node>& value);

  /// `source` is null for the cache's own.
  [[nodiscard]] Ref<Node> read(const AnyKey& key, Instant now, Source* source, bool is_fresh);
  void read_many(AnyKeys keys, Source* source, std::optional<double> jitter,
                 std::span<Ref<Node>> results);

  /// After `peek` has failed. `source` must live as long as the request.
  void read_async(const AnyKey& key, Source* source, std::unique_ptr<AsyncRequest> request);

  /// Around a change that the user makes.
  void begin_write(UnitOfWork& unit, AnyKeys keys);
  void end_write(UnitOfWork& unit, AnyKeys keys);

  /// For a key that the user's change has only now named.
  void name_written(const AnyKey& key);

  /// Around one that the cache makes: see `Write`.
  void announce(UnitOfWork& unit, AnyKeys keys) const;
  Ref<Node> offer(UnitOfWork& unit, const AnyKey& key, OwnedNode row, bool may_cache) const;

  void invalidate(const Targets& targets);

  /// `examples` show whether the keys have several spellings.
  bool build_filter(const FilterOptions& options, AnyKeys examples, KeyScan scan);

  [[nodiscard]] Stats stats() const;
  [[nodiscard]] Explanation explain(const AnyKey& key) const;
  [[nodiscard]] std::unique_ptr<AnySample> sample(const SampleOptions& options);
  void audit(double share, AreEqual are_equal);

 private:
  class Inside;

  Engine(std::unique_ptr<RowType> type, const Settings& settings, std::unique_ptr<Source> source);
  ~Engine();

  static void destroy(const Counted* engine) noexcept;

  Ref<Node> find_value(const AnyKey& key, Instant now);
  Ref<Node> read_missed(const AnyKey& key, Instant now, Source* source, bool is_fresh);

  alignas(cache_line) const std::unique_ptr<RowType> type_;  // Away from the count.
  const std::unique_ptr<Source> source_;
  const Settings settings_;
  const std::unique_ptr<Monitor> monitor_;
  const HomeProcess home_;
  std::atomic<bool> is_stopped_{false};
  alignas(cache_line) Trust trust_;
  const Duration margin_;
  LocalTier values_;
  std::unique_ptr<Inside> inside_;
};

}  // namespace cachewright::detail
