// Write-behind: a write is safe once it is in the journal, and reaches the store in a batch.

#include <cachewright/journal.hpp>

#include "accounts.hpp"
#include "check.hpp"

namespace cw = cachewright;
using namespace std::chrono_literals;

int main() {
  Accounts database;
  cw::WriteBehind<int, Account> accounts{
      std::ref(database), cw::Journal{"accounts.journal"}, {}, {.max_delay = 1min}};

  for (int balance = 1; balance <= 100; ++balance) accounts.put(42, {"Ada", balance});
  check(accounts.get(42)->balance == 100 && !database.load(42), "reads see what is still pending");

  check(accounts.flush(5s), "flush waits for the store");
  check(database.load(42).value().balance == 100 && database.saves == 1,
        "100 puts became one save");
}
