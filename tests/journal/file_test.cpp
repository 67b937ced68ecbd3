// Opening a journal: its lock, its formats, and damage.

#include <sqlite3.h>

#include "journal/fixture.hpp"

namespace support::file_test {

class JournalFile : public WithJournal {
 protected:
  void expect_refused(const std::string& cause) const {
    const Files before = files();
    EXPECT_THAT([&] { cw::Journal{path}; }, fails_with<cw::InvalidArgument>(cause));
    EXPECT_TRUE(files() == before);
  }

  [[nodiscard]] static std::string listing(const std::filesystem::path& journal) {
    std::string text;
    cw::Journal{journal}.list([&](const cw::JournalRow& row) {
      text.append(row.rejection ? "dead " : "").append(row.key).append(row.value ? "+ " : "- ");
    });
    return text;
  }

  /// Key 1 has been flushed twice, 2 is dead, and three writes are pending.
  Files killed(cw::Durability durability = cw::Durability::power_cut) {
    restore({});
    Behind cache = open_idle({durability, 64 << 10});
    fail_on("bad");
    cache.put_many({{1, "old"}, {2, "bad"}});
    EXPECT_FALSE(cache.flush(1min));
    cache.put(1, "flushed");
    EXPECT_TRUE(cache.flush(1min));
    cache.put(3, "precious");
    cache.erase(4);
    cache.put_many({{5, "intact"}, {6, "last"}});
    return files();
  }

  /// Returns whether it was refused.
  bool expect_whole_or_refused(const Files& damaged) const {
    restore(damaged);
    try {
      EXPECT_EQ(listing(path), whole);
      return false;
    } catch (const cw::InvalidArgument& error) {
      EXPECT_THAT(error.what(), HasSubstr("is damaged"));
      EXPECT_TRUE(files() == damaged);
      return true;
    }
  }

  void copy_frozen(const std::string& name) const {
    restore({});
    std::filesystem::copy(std::filesystem::path{TESTS_DIR} / "journal" / name, directory / "");
  }

  const std::string whole = "3+ 4- 5+ 6+ dead 2+ ";
};

TEST_F(JournalFile, IsOpenOnlyOnce) {
  open_idle().put(1, "value");
  const cw::Journal first{path};
  EXPECT_THAT([&] { cw::Journal{directory / "." / "journal"}; },
              fails_with<cw::InvalidArgument>("already open"));
  EXPECT_THAT(tool("list"), HasSubstr("already open"));
}

TEST_F(JournalFile, IsOneFileAfterACleanStopAndKeepsItsPermissions) {
  open_idle().put(1, "value");
  std::filesystem::permissions(path, std::filesystem::perms{0600});
  open_idle().put(2, "value");
  EXPECT_EQ(files().size(), 1U);
  EXPECT_EQ(std::filesystem::status(path).permissions(), std::filesystem::perms{0600});
}

TEST_F(JournalFile, AForeignFileIsRefusedAndLeftAlone) {
  std::ofstream{path} << std::string(5000, 'x');
  expect_refused("not a cachewright journal");
  std::filesystem::remove(path);
  sqlite3* theirs = nullptr;
  sqlite3_open(path.c_str(), &theirs);
  sqlite3_exec(theirs, "CREATE TABLE theirs (x)", nullptr, nullptr, nullptr);
  sqlite3_close(theirs);
  expect_refused("not a cachewright journal");
}

TEST_F(JournalFile, ANewerFormatIsRefusedAndLeftAlone) {
  std::ofstream{path} << cw::detail::journal::Header{.version = 99}.encode();
  expect_refused("format 99");
}

TEST_F(JournalFile, AnyFlippedByteGivesEveryWriteOrARefusal) {
  for (const auto durability : {cw::Durability::power_cut, cw::Durability::process_crash}) {
    const Files intact = killed(durability);
    int refusals = 0;
    for (const auto& [name, bytes] : intact) {
      const std::size_t written = bytes.find_last_not_of('\0') + 64;
      for (std::size_t at = 0; at < bytes.size(); at += at < written ? 1 : 997) {
        SCOPED_TRACE(name + " at " + std::to_string(at));
        Files damaged = intact;
        damaged[name][at] = static_cast<char>(bytes[at] ^ (1 << at % 8));
        refusals += expect_whole_or_refused(damaged) ? 1 : 0;
        ASSERT_FALSE(HasFailure());
      }
    }
    EXPECT_GT(refusals, 100);
  }
}

TEST_F(JournalFile, AnyCutOrMissingFileGivesEveryWriteOrARefusal) {
  const Files intact = killed();
  for (const auto& [name, bytes] : intact) {
    const std::size_t written = bytes.find_last_not_of('\0') + 64;
    Files damaged = intact;
    for (std::size_t size = 0; size < bytes.size(); size += size < written ? 1 : 997) {
      SCOPED_TRACE(name + " cut to " + std::to_string(size));
      damaged[name] = bytes.substr(0, size);
      expect_whole_or_refused(damaged);
      ASSERT_FALSE(HasFailure());
    }
    damaged.erase(name);
    expect_whole_or_refused(damaged);
  }
}

TEST_F(JournalFile, ATornLastWriteIsLostWholeWithAWarning) {
  Files torn = killed();
  std::string& bytes = torn["journal"];
  bytes.replace(bytes.find("last"), 99, 99, '\0');
  restore(torn);
  open_idle().put(7, "later");
  EXPECT_THAT(take_log(), HasSubstr("cut short"));
  EXPECT_EQ(listing(path), "3+ 4- 7+ dead 2+ ");
}

TEST_F(JournalFile, AHoleInWhatWasNotSyncedIsDamageUnlessTheMachineHasRestarted) {
  Files holed = killed(cw::Durability::process_crash);
  std::string& bytes = holed["journal"];
  bytes.replace(bytes.find("intact"), 6, 6, '\0');
  restore(holed);
  expect_refused("is damaged");
  auto header = cw::detail::journal::Header::decode(bytes).value();
  header.unsynced_since += 2;
  bytes.replace(0, header.encode().size(), header.encode());
  restore(holed);
  EXPECT_THAT(tool("list"), HasSubstr("cut short"));
  EXPECT_EQ(listing(path), "3+ 4- dead 2+ ");
}

TEST_F(JournalFile, SalvageSavesWhatIsReadableAndNamesWhatIsNot) {
  Files damaged = killed();
  for (const char* value : {"old", "precious"})
    damaged["journal"][damaged["journal"].find(value)] = 0;
  restore(damaged);
  const TempDir elsewhere;
  const std::string report = tool("salvage", elsewhere / "new");
  EXPECT_THAT(report, HasSubstr("a change to key 1 (already flushed"));
  EXPECT_THAT(report, HasSubstr("a change to key 3\n"));
  EXPECT_TRUE(files() == damaged);
  EXPECT_EQ(listing(elsewhere / "new"), "4- 5+ 6+ dead 2+ ");
  EXPECT_THAT(tool("salvage", elsewhere / "new"), HasSubstr("exists already"));
}

struct Slimmer {
  std::string name;
  std::uint64_t id = 0;
};
CACHEWRIGHT_FIELDS(Slimmer, name, id)

/// Each was written once, by a process that was killed: a pending put of `User{42, "Ada", 100}`, a
/// pending erase of 7, and a dead put of 13.
TEST_F(JournalFile, EveryFormatOpensWholeInABuildWithOtherFields) {
  struct Store {
    static std::optional<Slimmer> load(std::uint64_t /*id*/) { return std::nullopt; }
    void save(std::uint64_t id, const Slimmer& row) {
      calls.insert("save " + std::to_string(id) + ' ' + row.name);
    }
    void erase(std::uint64_t id) { calls.insert("erase " + std::to_string(id)); }
    std::multiset<std::string> calls;
  };
  for (const char* format : {"format-1", "format-2"}) {
    copy_frozen(format);
    Store recorder;
    cw::WriteBehind<std::uint64_t, Slimmer> cache{std::ref(recorder), cw::Journal{path}};
    EXPECT_TRUE(cache.flush(1min));
    EXPECT_THAT(recorder.calls, testing::ElementsAre("erase 7", "save 42 Ada"));
    EXPECT_EQ(cache.backlog().dead_letters, 1U);
  }
}

TEST_F(JournalFile, AMigrationThatIsKilledLosesNothing) {
  copy_frozen("format-1");
  const Files old = files();
  const std::string wanted = listing(path);
  const std::string migrated = read_file(path);
  Files drafting = old;
  drafting["journal-new"] = migrated.substr(0, 600);
  Files renamed = old;
  renamed["journal"] = migrated;
  for (const Files& left : {drafting, renamed}) {
    restore(left);
    EXPECT_EQ(listing(path), wanted);
    EXPECT_EQ(files().size(), 1U);
  }
}

TEST_F(JournalFile, ADamagedJournalOfFormatOneIsRefusedAndSalvaged) {
  copy_frozen("format-1");
  const Files old = files();
  for (const auto& [name, bytes] : old) {
    Files damaged = old;
    damaged.erase(name);
    restore(damaged);
    expect_refused("missing");
  }
  Files damaged = old;
  damaged["journal-wal"][12] ^= 1;
  restore(damaged);
  expect_refused("-wal file fails a checksum");
  damaged = old;
  damaged["journal-intake"].insert(0, "noise");
  restore(damaged);
  expect_refused("bytes 0 to 5 of its -intake file");
  const TempDir elsewhere;
  EXPECT_THAT(cw::Journal::salvage(path, elsewhere / "new").at(0), HasSubstr("bytes 0 to 5"));
  EXPECT_EQ(cw::Journal{elsewhere / "new"}.pending(), 2U);
}

}  // namespace support::file_test
