// Power cuts, full disks and slow ones. The linker sends the journal's writes and syncs here.

#include <sys/stat.h>

#include "journal/fixture.hpp"

namespace support::disk_test {

/// Remembers what was synced, for as long as it exists.
class Disk {
 public:
  Disk() { instance = this; }
  Disk(const Disk&) = delete;
  Disk& operator=(const Disk&) = delete;
  ~Disk() { instance = nullptr; }

  /// What a power cut at this moment would leave of a file.
  std::string synced(const std::filesystem::path& path) {
    struct stat status{};
    stat(path.c_str(), &status);
    const std::scoped_lock lock{mutex_};
    return images_[status.st_ino];
  }

  /// The files in `directory` may no longer grow in total.
  void fill(const std::filesystem::path& directory) {
    const std::scoped_lock lock{mutex_};
    directory_ = directory;
    room_ = used();
  }

  bool has_room(int file, off_t end) {
    const std::scoped_lock lock{mutex_};
    const off_t growth = end - status_of(file).st_size;
    return !refuses_all && (directory_.empty() || growth <= 0 || used() + growth <= room_);
  }

  bool sync(int file) {
    if (Gate* held = gate) held->pass();
    const std::scoped_lock lock{mutex_};
    const struct stat status = status_of(file);
    std::string& image = images_[status.st_ino];
    image.resize(static_cast<std::size_t>(status.st_size));
    ++syncs;
    return pread(file, image.data(), image.size(), 0) >= 0 && !fails_next_sync.exchange(false);
  }

  static inline std::atomic<Disk*> instance{nullptr};
  std::atomic<int> syncs{0};
  /// As a full disk does whose file system never writes in place.
  std::atomic<bool> refuses_all{false};
  /// The next sync takes effect, but reports an error.
  std::atomic<bool> fails_next_sync{false};
  std::atomic<Gate*> gate{nullptr};

 private:
  static struct stat status_of(int file) {
    struct stat status{};
    fstat(file, &status);
    return status;
  }

  [[nodiscard]] off_t used() const {
    off_t total = 0;
    for (const auto& entry : std::filesystem::directory_iterator{directory_}) {
      struct stat status{};
      if (stat(entry.path().c_str(), &status) == 0) total += status.st_size;
    }
    return total;
  }

  std::mutex mutex_;
  std::map<ino_t, std::string> images_;
  std::filesystem::path directory_;
  off_t room_ = 0;
};

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names.
extern "C" {
ssize_t __real_pwrite(int file, const void* bytes, std::size_t size, off_t offset);
int __real_fdatasync(int file);

ssize_t __wrap_pwrite(int file, const void* bytes, std::size_t size, off_t offset) {
  Disk* disk = Disk::instance;
  if (disk == nullptr || disk->has_room(file, offset + static_cast<off_t>(size)))
    return __real_pwrite(file, bytes, size, offset);
  errno = ENOSPC;
  return -1;
}

int __wrap_fdatasync(int file) {
  Disk* disk = Disk::instance;
  if (disk == nullptr || disk->sync(file)) return __real_fdatasync(file);
  errno = EIO;
  return -1;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

class OnDisk : public WithJournal {
 protected:
  std::uint64_t pending_after_power_cut() {
    const TempDir elsewhere;
    std::ofstream{elsewhere / "copy", std::ios::binary} << disk.synced(path);
    return cw::Journal{elsewhere / "copy"}.pending();
  }

  /// Returns how many puts it took.
  int fill_disk(Behind& cache) {
    int key = 0;
    const auto put = [&](int last) {
      for (; key < last; ++key) cache.put(key, key % 10 == 3 ? "bad" : std::string(300, 'v'));
    };
    put(1000);
    disk.fill(path.parent_path());
    EXPECT_THAT([&] { put(100'000); }, fails_with<cw::WriteError>("not applied: the journal"));
    return key;
  }

  Disk disk;
};

TEST_F(OnDisk, APowerCutLosesNothingThatWasAcknowledged) {
  Behind cache = open_idle();
  for (unsigned key = 1; key <= 200; ++key) {
    key % 7 == 0
        ? cache.erase(static_cast<int>(key))
        : cache.put(static_cast<int>(key), std::string(key % 90 == 0 ? 99'000 : 5000, 'v'));
    if (key % 11 == 1) {
      ASSERT_EQ(pending_after_power_cut(), key);
    }
  }
}

TEST_F(OnDisk, APowerCutRepeatsNothingThatWasFlushed) {
  for (const auto durability : {cw::Durability::power_cut, cw::Durability::process_crash}) {
    Behind cache = open_idle({durability});
    cache.put_many({{1, "flushed"}, {2, "flushed"}});
    ASSERT_TRUE(cache.flush(1min));
    EXPECT_EQ(pending_after_power_cut(), 0U);
  }
}

TEST_F(OnDisk, TheFasterLevelLosesWritesInAPowerCutButIsNotDamaged) {
  Behind cache = open_idle({cw::Durability::process_crash});
  for (int key = 0; key < 20; ++key) cache.put(key, "value");
  EXPECT_LT(pending_after_power_cut(), 20U);
}

TEST_F(OnDisk, ConcurrentPutsShareSyncs) {
  Behind cache{std::ref(store), cw::Journal{path}, {.timeout = 1min}, idle};
  disk.syncs = 0;
  in_parallel(16, [&](int thread) {
    for (int round = 0; round < 20; ++round) cache.put(thread * 20 + round, "value");
  });
  EXPECT_LT(disk.syncs, 320);
  EXPECT_EQ(pending_after_power_cut(), 320U);
}

TEST_F(OnDisk, AFailedSyncIsAnUnknownOutcomeAndLaterWritesAreSafe) {
  Behind cache = open_idle();
  cache.put(0, "first");
  disk.fails_next_sync = true;
  EXPECT_THAT([&] { cache.put(1, std::string(900, 'v')); }, fails_as(cw::Outcome::unknown));
  cache.put_many({{2, "a"}, {3, "b"}});
  EXPECT_EQ(pending_after_power_cut(), 3U);
}

TEST_F(OnDisk, AReadWaitsForNoSync) {
  Behind cache = open_idle();
  cache.put(1, "pending");
  store.set(2, "stored");
  const std::vector<std::function<void()>> syncing{[&] { cache.put(3, "slow"); },
                                                   [&] { EXPECT_TRUE(cache.flush(1min)); }};
  for (const auto& work : syncing) {
    Gate gate;
    disk.gate = &gate;
    std::jthread writer{work};
    gate.await_arrival();
    cache.clear();
    EXPECT_EQ(copy_of(cache.get(1)), "pending");
    EXPECT_EQ(copy_of(cache.get(2)), "stored");
    EXPECT_LE(cache.backlog().pending, 2U);
    gate.open();
    writer.join();
    disk.gate = nullptr;
  }
}

TEST_F(OnDisk, AFullDiskFailsPutsButDrainsAndMakesRoom) {
  Behind cache = open({.batch_size = 100, .max_delay = cw::never}, {}, 20ms);
  const int accepted = fill_disk(cache);
  EXPECT_FALSE(cache.get(accepted));
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_EQ(store.saves, accepted);
  EXPECT_EQ(pending_after_power_cut(), 0U);
  cache.put(accepted, "fits again");
}

TEST_F(OnDisk, AJournalOpensOnAFullDiskAndKeepsItsDeadLetters) {
  int accepted = 0;
  Files killed;
  {
    Behind cache = open_idle({}, 20ms);
    accepted = fill_disk(cache);
    killed = files();
  }
  restore(killed);
  fail_on("bad");
  {
    Behind cache = open_idle();
    EXPECT_FALSE(cache.flush(1min));
    EXPECT_EQ(pending_after_power_cut(), 0U);
  }
  EXPECT_EQ(cw::Journal{path}.dead(), static_cast<std::uint64_t>(accepted - store.saves));
  EXPECT_GT(store.saves, 900);
}

TEST_F(OnDisk, DeadLettersCanBeDroppedOnAFullDisk) {
  {
    store.before_save = [](int key, const std::string&) {
      throw cw::Rejected{std::to_string(key)};
    };
    Behind cache = open_idle({cw::Durability::process_crash});
    for (int key = 0; key < 2000; ++key) cache.put(key, "value");
    EXPECT_FALSE(cache.flush(1min));
  }
  disk.fill(path.parent_path());
  EXPECT_EQ(cw::Journal{path}.drop_dead(), 2000U);
  EXPECT_EQ(cw::Journal{path}.dead(), 0U);
}

TEST_F(OnDisk, ADiskThatTakesNoWriteAtAllStillLetsTheBacklogDrain) {
  Behind cache = open_idle({}, 20ms);
  cache.put(1, "kept");
  disk.refuses_all = true;
  EXPECT_THAT([&] { cache.put(1, "lost"); }, fails_as(cw::Outcome::not_applied));
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_THAT(take_log(), HasSubstr("a crash would repeat it"));
  disk.refuses_all = false;
  cache.put(2, "later");
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_EQ(store.peek(1), "kept");
  EXPECT_EQ(store.saves, 2);
  EXPECT_EQ(pending_after_power_cut(), 0U);
}

TEST_F(OnDisk, AWriteIsRefusedWhileACrashWouldRepeatOlderChangesOverIt) {
  Behind cache = open_idle();
  cache.put(1, "older");
  disk.refuses_all = true;
  const auto write = [&] { cache.write(1, [&] { store.set(1, "newer"); }); };
  EXPECT_THAT(write, fails_as(cw::Outcome::not_applied));
  disk.refuses_all = false;
  write();
  EXPECT_EQ(store.peek(1), "newer");
  EXPECT_EQ(pending_after_power_cut(), 0U);
}

}  // namespace support::disk_test
