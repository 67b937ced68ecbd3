#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <span>

#include "cachewright/core/function_ref.hpp"
#include "cachewright/engine/async/request.hpp"
#include "cachewright/engine/read_options.hpp"
#include "cachewright/engine/settings.hpp"
#include "cachewright/engine/targets.hpp"
#include "cachewright/engine/trust.hpp"
#include "cachewright/engine/unit_of_work.hpp"
#include "cachewright/guard/filter_options.hpp"
#include "cachewright/monitor/explanation.hpp"
#include "cachewright/monitor/request_sample.hpp"
#include "cachewright/monitor/stats.hpp"

namespace cachewright::detail {

class AsyncReads;
class Monitor;
struct Parts;

/// Calls its argument with batches of keys, until that returns false.
using KeyScan = FunctionRef<void(FunctionRef<bool(AnyKeys)>)>;
using AreEqual = bool (*)(const Node&, const Node&);

/// One cache, apart from its types: the owner of its parts, and the way in for its calls. See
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
  [[nodiscard]] const ReplyLimits& reply_limits() const noexcept;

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

  /// These two come after `observe`, and unless the read is fresh after `peek` has failed.
  void read_with(AnyKeys keys, const ReadOptions& options, std::unique_ptr<Source> source,
                 std::span<Ref<Node>> results);
  void read_async(AnyKeys keys, const ReadOptions& options, std::unique_ptr<ReadRequest> request);

  /// Runs a write's steps on this thread, in its unit of work or in a new one.
  void write_here(FunctionRef<Procedure(Writing)> steps);

  /// Takes the request over, unless it throws.
  void write_async(const WritePlan& plan, std::unique_ptr<WriteRequest>& request);

  /// Whether naming a write's keys may block: for their spellings, or for a journal.
  [[nodiscard]] bool may_block_on_keys() const noexcept;

  /// Around a change that the user makes.
  void begin_write(UnitOfWork& unit, AnyKeys keys);
  void end_write(UnitOfWork& unit, AnyKeys keys);

  /// For a key that the user's change has only now named.
  void name_written(const AnyKey& key);

  /// The steps of any write: see `Write`.
  Procedure add_to_write(Call& call, UnitOfWork& unit, const Targets& targets, When when) const;
  Ref<Node> offer(UnitOfWork& unit, const AnyKey& key, OwnedNode row, bool may_cache) const;

  void invalidate(const Targets& targets);

  /// For a call that joins no transaction. If this thread is in one, the change may be committed
  /// only at its end, so that invalidates the targets too.
  void repeat_at_end_of_unit(const Targets& targets) const;

  /// An invalidation has failed. If that was before it could say what has changed, all has.
  void make_up_for(const std::exception_ptr& failure) const noexcept;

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

  AsyncCalls& async_calls();
  AsyncReads& async_reads();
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
