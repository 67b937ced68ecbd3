#include <fstream>

#include "cachewright/journal.hpp"
#include "journal/disk.hpp"
#include "support/fixtures.hpp"

namespace support::file_test {

class JournalFile : public testing::Test {
 protected:
  [[nodiscard]] Behind open(const cw::JournalOptions& options = {}) {
    return {std::ref(store),
            cw::Journal{path, options},
            {.timeout = 1s},
            {.batch_size = 100'000, .max_delay = cw::never, .shutdown_timeout = 0s}};
  }

  std::uint64_t pending_after_power_cut() {
    disk.cut_power(std::filesystem::canonical(path), directory / "copy");
    return cw::Journal{directory / "copy"}.pending();
  }

  void expect_refused(const std::string& cause) const {
    const std::string before = read_file(path);
    EXPECT_THAT([&] { cw::Journal{path}; }, fails_with<cw::InvalidArgument>(cause));
    EXPECT_TRUE(read_file(path) == before);
  }

  TempDir directory;
  std::filesystem::path path = directory / "journal";
  Disk disk;
  MemoryStore store;
};

TEST_F(JournalFile, APowerCutLosesNothingThatWasAcknowledged) {
  Behind cache = open();
  for (unsigned key = 1; key <= 700; ++key) {  // Through the intake twice, and round it.
    key % 7 == 0
        ? cache.erase(static_cast<int>(key))
        : cache.put(static_cast<int>(key), std::string(key % 300 == 0 ? 99'000 : 5000, 'v'));
    if (key % 41 == 1) {
      ASSERT_EQ(pending_after_power_cut(), key);
    }
  }
}

TEST_F(JournalFile, ATornBatchIsLostWholeAndAFlushedChangeIsNotReplayed) {
  Behind cache = open();
  cache.put_many({{1, "flushed"}, {2, "flushed"}});
  ASSERT_TRUE(cache.flush(1min));
  EXPECT_EQ(pending_after_power_cut(), 0U);
  cache.put(3, "whole");
  cache.put_many({{4, "intact"}, {5, "torn"}});
  disk.cut_power(std::filesystem::canonical(path), directory / "copy");
  std::string intake = read_file(directory / "copy-intake");
  std::ofstream{directory / "copy-intake", std::ios::binary}
      << intake.replace(intake.find("torn"), 4, 4, '\0');
  EXPECT_EQ(cw::Journal{directory / "copy"}.pending(), 1U);
}

TEST_F(JournalFile, TheFasterLevelLosesWritesInAPowerCutButIsNotDamaged) {
  Behind cache = open({cw::Durability::process_crash});
  for (int key = 0; key < 20; ++key) cache.put(key, "value");
  EXPECT_LT(pending_after_power_cut(), 20U);
}

TEST_F(JournalFile, ConcurrentPutsShareSyncs) {
  Behind cache{std::ref(store), cw::Journal{path}, {.timeout = 1min}, {.max_delay = cw::never}};
  disk.syncs = 0;
  in_parallel(16, [&](int thread) {
    for (int round = 0; round < 20; ++round) cache.put(thread * 20 + round, "value");
  });
  EXPECT_LT(disk.syncs, 320);
  EXPECT_EQ(pending_after_power_cut(), 320U);
}

TEST_F(JournalFile, AFullDiskFailsThePutAndDamagesNothing) {
  Behind cache = open();
  cache.put(1, "kept");
  disk.is_full = true;
  EXPECT_THAT([&] { cache.put(1, "lost"); }, fails_as(cw::Outcome::not_applied));
  EXPECT_EQ(copy_of(cache.get(1)), "kept");
  disk.is_full = false;
  cache.put(2, "later");
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_EQ(store.peek(1), "kept");
  EXPECT_EQ(store.peek(2), "later");
}

TEST_F(JournalFile, AFailedSyncIsAnUnknownOutcomeAndLaterWritesAreSafe) {
  Behind cache = open();
  disk.fails_next_sync = true;
  EXPECT_THAT([&] { cache.put(1, std::string(99'000, 'v')); }, fails_as(cw::Outcome::unknown));
  cache.put_many({{2, "a"}, {3, "b"}});
  EXPECT_GE(pending_after_power_cut(), 2U);
}

TEST_F(JournalFile, IsOpenOnlyOnce) {
  open().put(1, "value");
  const cw::Journal first{path};
  EXPECT_THAT([&] { cw::Journal{path}; }, fails_with<cw::InvalidArgument>("already open"));
  EXPECT_EQ(Process({TOOL, "journal", "list", path}, directory / "output").wait(), 1);
}

TEST_F(JournalFile, AForeignFileIsRefusedAndLeftAlone) {
  std::ofstream{path} << std::string(5000, 'x');
  expect_refused("not a cachewright journal");
  std::filesystem::remove(path);
  cw::detail::sqlite::Database{path}.script("PRAGMA journal_mode = WAL; CREATE TABLE theirs (x)");
  expect_refused("not a cachewright journal");
}

TEST_F(JournalFile, ANewerFormatIsRefusedAndLeftAlone) {
  open().put(1, "value");
  cw::detail::sqlite::Database{path}.script("PRAGMA user_version = 99");
  expect_refused("format 99");
}

TEST_F(JournalFile, ADamagedFileIsRefusedAndLeftAlone) {
  open().put_many({{1, "precious"}, {2, std::string(9000, 'v')}});
  std::string bytes = read_file(path);
  std::ofstream{path, std::ios::binary} << bytes.substr(0, bytes.size() - 4096);
  expect_refused("damaged");
  bytes[bytes.find("precious")] ^= 1;
  std::ofstream{path, std::ios::binary} << bytes;
  expect_refused("damaged");
}

struct Slimmer {
  std::string name;
  std::uint64_t id = 0;
};
CACHEWRIGHT_FIELDS(Slimmer, name, id)

/// Written once: a pending put of `User{42, "Ada", 100}`, a pending erase of 7, and a dead put
/// of 13.
TEST_F(JournalFile, FormatOneOpensWholeInABuildWithOtherFields) {
  struct Store {
    static std::optional<Slimmer> load(std::uint64_t /*id*/) { return std::nullopt; }
    void save(std::uint64_t id, const Slimmer& row) {
      log += "save " + std::to_string(id) + ' ' + row.name + ';';
    }
    void erase(std::uint64_t id) { log += "erase " + std::to_string(id) + ';'; }
    std::string log;
  } recorder;
  std::filesystem::copy(TESTS_DIR "/journal/format-1", directory / "");
  cw::WriteBehind<std::uint64_t, Slimmer> cache{std::ref(recorder), cw::Journal{path}};
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_EQ(recorder.log, "erase 7;save 42 Ada;");
  EXPECT_EQ(cache.backlog().dead_letters, 1U);
}

}  // namespace support::file_test
