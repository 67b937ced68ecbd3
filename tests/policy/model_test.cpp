// Every policy with every strategy, against a plain map and against racing threads.

#include <rapidcheck.h>

#include <random>

#include "cachewright/journal.hpp"
#include "support/fixtures.hpp"

namespace support::model_test {

enum class Policy : std::uint8_t { aside, read_through, write_through, write_behind };

/// One face for the four policies.
class Subject {
 public:
  template <class Eviction>
  Subject(Policy policy, const Eviction& /*eviction*/, const Options& options) {
    const auto write_around = [this](auto& cache) {
      set = [this, &cache](int key, const Row& row) {
        cache.write(key, [&] { store.set(key, row); });
      };
    };
    const auto write_to = [this](auto& cache) {
      set = [&cache](int key, const Row& row) { row ? cache.put(key, *row) : cache.erase(key); };
    };
    if (policy == Policy::aside) {
      auto& cache = make<cw::CacheAside<int, std::string, Eviction>>(options);
      const auto load = [this](int key) { return store.load(key); };
      get = [&cache, load](int key) { return copy_of(cache.get(key, load)); };
      get_many = [&cache, load](const std::vector<int>& keys) {
        return cache.get_many(keys, load);
      };
      write_around(cache);
    } else if (policy == Policy::read_through) {
      write_around(
          read_from(make<cw::ReadThrough<int, std::string, Eviction>>(std::ref(store), options)));
    } else if (policy == Policy::write_through) {
      write_to(
          read_from(make<cw::WriteThrough<int, std::string, Eviction>>(std::ref(store), options)));
    } else {
      auto& cache = make<cw::WriteBehind<int, std::string, Eviction>>(
          std::ref(store), cw::Journal{directory_ / "journal", {cw::Durability::process_crash}},
          options, cw::FlushOptions{.batch_size = 3});
      write_to(read_from(cache));
      flush = [&cache] { return cache.flush(1min); };
    }
  }

  MemoryStore store;
  std::function<Row(int)> get;
  std::function<std::vector<cw::Ref<std::string>>(const std::vector<int>&)> get_many;
  std::function<void(int, const Row&)> set;
  std::function<void(int)> invalidate;
  std::function<void()> clear;
  std::function<std::size_t()> size;
  std::function<bool()> flush = [] { return true; };

 private:
  template <class Cache, class... Arguments>
  Cache& make(Arguments&&... arguments) {
    const auto cache = std::make_shared<Cache>(std::forward<Arguments>(arguments)...);
    cache_ = cache;
    invalidate = [&its = *cache](int key) { its.invalidate(key); };
    clear = [&its = *cache] { its.clear(); };
    size = [&its = *cache] { return its.size(); };
    return *cache;
  }

  template <class Cache>
  Cache& read_from(Cache& cache) {
    get = [&cache](int key) { return copy_of(cache.get(key)); };
    get_many = [&cache](const std::vector<int>& keys) { return cache.get_many(keys); };
    return cache;
  }

  TempDir directory_;
  std::shared_ptr<void> cache_;
};

class Model : public testing::TestWithParam<std::tuple<Policy, int>> {
 protected:
  static std::unique_ptr<Subject> make(const Options& options) {
    const auto [policy, strategy] = GetParam();
    if (strategy == 0) return std::make_unique<Subject>(policy, cw::Adaptive{}, options);
    if (strategy == 1) return std::make_unique<Subject>(policy, cw::Lru{}, options);
    if (strategy == 2) return std::make_unique<Subject>(policy, cw::Lfu{}, options);
    return std::make_unique<Subject>(policy, cw::Ttl{}, options);
  }
};

INSTANTIATE_TEST_SUITE_P(All, Model,
                         testing::Combine(testing::Values(Policy::aside, Policy::read_through,
                                                          Policy::write_through,
                                                          Policy::write_behind),
                                          testing::Range(0, 4)));

TEST_P(Model, BehavesAsAMap) {
  using Step = std::pair<std::uint8_t, std::uint8_t>;
  EXPECT_TRUE(rc::check([](std::uint8_t room, const std::vector<Step>& steps) {
    cw::ManualClock clock;
    const std::size_t capacity = room % 9U;
    const auto subject = make({.capacity = capacity, .ttl = 3s, .clock = &clock});
    std::map<int, Row> model;
    int version = 0;
    for (const auto& [kind, number] : steps) {
      const int key = number % 12;
      switch (kind % 11) {
        case 0:
        case 1:
        case 2:
          subject->set(key, model[key] = std::to_string(++version));
          break;
        case 3:
          subject->set(key, model[key] = std::nullopt);
          break;
        case 4:
          key == 0 ? subject->clear() : subject->invalidate(key);
          break;
        case 5:
          clock.advance(10ms * number);
          break;
        case 6: {
          const std::vector<int> keys{key, (key + 5) % 12, key, number / 24};
          const auto found = subject->get_many(keys);
          for (std::size_t at = 0; at < keys.size(); ++at)
            RC_ASSERT(copy_of(found.at(at)) == model[keys[at]]);
          break;
        }
        default:
          RC_ASSERT(subject->get(key) == model[key]);
      }
      RC_ASSERT(subject->size() <= capacity);
    }
    RC_ASSERT(subject->flush());
    for (const auto& [key, row] : model) RC_ASSERT(subject->store.peek(key) == row);
  }));
}

TEST_P(Model, NeverServesWhatAFinishedWriteReplaced) {
  constexpr int keys = 6;
  const auto subject = make({.capacity = 4});
  subject->store.after_load = [](int) { std::this_thread::yield(); };
  std::array<std::atomic<int>, keys> acknowledged{};
  std::atomic<int> writers{2};
  in_parallel(5, [&](int thread) {
    std::minstd_rand random{static_cast<unsigned>(thread) + 1};
    for (int version = 1; thread < 2 && version <= 400; ++version) {
      const int key = static_cast<int>(random() % 3) * 2 + thread;
      subject->set(key, std::to_string(version));
      acknowledged.at(static_cast<std::size_t>(key)) = version;
      if (version % 50 == 0) subject->clear();
      std::this_thread::yield();
    }
    if (thread < 2) --writers;
    while (writers > 0) {
      const int key = static_cast<int>(random() % keys);
      const int floor = acknowledged.at(static_cast<std::size_t>(key));
      const Row row = thread == 2 ? copy_of(subject->get_many({key, (key + 1) % keys}).front())
                                  : subject->get(key);
      ASSERT_GE(std::stoi(row.value_or("0")), floor);
      std::this_thread::yield();
    }
  });
  ASSERT_TRUE(subject->flush());
  for (int key = 0; key < keys; ++key) EXPECT_EQ(subject->get(key), subject->store.peek(key));
}

}  // namespace support::model_test
