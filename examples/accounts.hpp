#pragma once

#include <cachewright/cachewright.hpp>
#include <map>
#include <mutex>

struct Account {
  std::string owner;
  std::int64_t balance = 0;
};
CACHEWRIGHT_FIELDS(Account, owner, balance)

/// A store is any class with these three functions.
class Accounts {
 public:
  std::optional<Account> load(int id) {
    const std::scoped_lock lock{mutex_};
    return rows_[id];
  }

  void save(int id, const Account& account) {
    const std::scoped_lock lock{mutex_};
    rows_[id] = account;
    ++saves;
  }

  void erase(int id) {
    const std::scoped_lock lock{mutex_};
    rows_.erase(id);
  }

  std::atomic<int> saves{0};

 private:
  std::mutex mutex_;
  std::map<int, std::optional<Account>> rows_;
};
