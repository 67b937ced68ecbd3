// Write-through: the cache owns the store, and a write reaches it before it returns.

#include <cachewright/cachewright.hpp>

#include "accounts.hpp"
#include "check.hpp"

namespace cw = cachewright;

int main() {
  Accounts database;
  cw::WriteThrough<int, Account> accounts{std::ref(database)};

  accounts.put(42, {"Ada", 100});
  check(database.load(42).value().balance == 100, "the store has the row at once");
  check(accounts.get(42)->owner == "Ada" && accounts.stats().loads == 0, "and so has the cache");

  const cw::Ref<Account> richer =
      accounts.update(42, [](Account& account) { account.balance += 10; });
  check(richer->balance == 110, "update returns the new value");

  accounts.erase(42);
  check(!accounts.get(42) && !database.load(42), "erase removes it from both");
}
