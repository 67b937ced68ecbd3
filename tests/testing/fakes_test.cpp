#include "cachewright/testing.hpp"
#include "support/fixtures.hpp"

namespace support::fakes_test {

using cw::testing::Call;
using Store = cw::testing::MemoryStore<int, std::string>;

std::string row(int key, int n) {
  return std::to_string(key * 100 + n);
}

TEST(Fakes, KeepTheContracts) {
  cw::testing::MemoryTier tier;
  Store store;
  EXPECT_NO_THROW(cw::testing::check_shared_tier_contract(tier, tier));
  EXPECT_NO_THROW(cw::testing::check_store_contract(store, 1, 2, row));
}

TEST(Fakes, TheContractsNameWhatABrokenAdapterDoes) {
  struct Unfenced : cw::testing::MemoryTier {
    void fence(const cw::TierTargets& targets, const cw::TierWriter& writer, cw::Duration,
               bool) override {
      settle(targets, writer, nullptr);
    }
  } tier;
  struct Unordered : Store {
    std::vector<Row> load_many(std::vector<int> keys) {
      std::ranges::sort(keys);
      return Store::load_many(keys);
    }
  } store;
  EXPECT_THAT([&] { cw::testing::check_shared_tier_contract(tier, tier); },
              fails_with<cw::testing::ContractViolation>("refuses leases"));
  EXPECT_THAT([&] { cw::testing::check_store_contract(store, 1, 2, row); },
              fails_with<cw::testing::ContractViolation>("in order"));
}

TEST(Fakes, InjectEachOutcomeOfAWrite) {
  const auto tier = std::make_shared<cw::testing::MemoryTier>();
  cw::ManualClock clock;
  Store store;
  Through cache{std::ref(store), {.remote = tier, .clock = &clock}};
  tier->faults.fail_next(Call::fence);
  EXPECT_THAT([&] { cache.put(1, "a"); }, fails_as(cw::Outcome::not_applied));
  tier->faults.fail_next(Call::settle);
  EXPECT_THAT([&] { cache.put(1, "b"); }, fails_as(cw::Outcome::applied));
  store.faults.after(Call::save, [] { throw cw::WriteError{cw::Outcome::unknown, "lost reply"}; });
  EXPECT_THAT([&] { cache.put(1, "c"); }, fails_as(cw::Outcome::unknown));
  EXPECT_EQ(copy_of(cache.get(1)), "c");
  EXPECT_EQ(store.faults.count(Call::save), 2U);
}

}  // namespace support::fakes_test
