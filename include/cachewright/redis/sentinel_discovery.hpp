#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "cachewright/redis/primary.hpp"
#include "cachewright/redis/throttle.hpp"
#include "cachewright/redis/topology.hpp"

namespace cachewright::detail::redis {

/// Asks the URL's Sentinels for the primary. It stays with one for as long as that names the same
/// primary. A new one needs most of those that answer, since an address of the URL may by now lead
/// to a Sentinel of other servers. For one thread at a time.
class SentinelDiscovery {
 public:
  SentinelDiscovery(const Address& address, Duration timeout)
      : primary_address_{address}, address_{address.for_sentinels()}, timeout_{timeout} {}

  /// Returns the primary, as named by a Sentinel that can reach a quorum, or throws. Only the first
  /// call accepts the answer of one that cannot.
  [[nodiscard]] Endpoint ask() {
    bool is_disputed = false;
    if (followed_) {
      try {
        ask(*followed_);
        if (followed_->has_quorum && followed_->primary == primary_) return primary_;
        is_disputed = followed_->has_quorum;
      } catch (const Error&) {
        failed_.push_back(followed_->sentinel);  // It is asked again, after the others.
      }
      followed_.reset();
    }
    return primary_ = throttle_.run([&] { return poll(is_disputed); });
  }

 private:
  /// One address of one of the URL's hosts.
  using Sentinel = std::pair<Endpoint, std::string>;

  struct Answer {
    Sentinel sentinel;
    Connection connection;
    Endpoint primary{};
    bool has_quorum = false;
  };

  void ask(Answer& answer) const {
    Connection& connection = answer.connection;
    const Reply reply = connection.run({"SENTINEL", "GET-MASTER-ADDR-BY-NAME", address_.service});
    const auto parts = elements_of(*reply);
    if (parts.size() != 2)
      connection.fail<InvalidArgument>("the Sentinel knows no primary " + address_.service);
    const std::string text = std::string{text_of(*parts[0])}.append(":").append(text_of(*parts[1]));
    answer.primary = announced_endpoint(text, answer.sentinel.first);
    const Reply quorum =
        connection.exchange(Pipeline{}.command({"SENTINEL", "CKQUORUM", address_.service}));
    answer.has_quorum = !text_of(*quorum).starts_with("NOQUORUM");
    if (answer.has_quorum) check_reply(*quorum, connection.name());
  }

  /// Those that failed the last time come last.
  std::vector<Sentinel> list_sentinels(BestFailure& failure) {
    std::vector<Sentinel> sentinels;
    for (const Endpoint& seed : address_.seeds) {
      try {
        for (std::string& ip : resolve(seed)) sentinels.emplace_back(seed, std::move(ip));
      } catch (const Error& error) {
        failure.note(error);
      }
    }
    for (const Sentinel& each : failed_) {
      if (std::erase(sentinels, each) > 0) sentinels.push_back(each);
    }
    failed_.clear();
    return sentinels;
  }

  /// Unless `is_disputed`, one Sentinel that confirms the known primary is enough.
  Endpoint poll(bool is_disputed) {
    BestFailure failure;
    std::vector<Answer> answers;
    std::optional<Endpoint> doubtful;
    const auto votes = [&](const Answer& answer) {
      return static_cast<std::size_t>(std::ranges::count_if(
          answers, [&](const Answer& each) { return is_same(each.primary, answer.primary); }));
    };
    const std::vector<Sentinel> sentinels = list_sentinels(failure);
    for (const auto& [endpoint, ip] : sentinels) {
      try {
        Answer answer{{endpoint, ip}, {address_, endpoint, ip, timeout_}};
        ask(answer);
        if (!answer.has_quorum) {
          doubtful = answer.primary;
          continue;
        }
        if (!is_disputed && answer.primary == primary_) return follow(std::move(answer));
        if (2 * votes(answers.emplace_back(std::move(answer))) > sentinels.size()) break;
      } catch (const Error& error) {
        failure.note(error);
        failed_.emplace_back(endpoint, ip);
      }
    }
    for (Answer& answer : answers) {
      if (2 * votes(answer) <= answers.size()) continue;
      if (2 * votes(answer) <= address_.seeds.size() && !is_same(answer.primary, primary_) &&
          is_still_primary()) {
        throw Unavailable{"too few Sentinels answer to leave a primary that still serves"};
      }
      return follow(std::move(answer));
    }
    if (!answers.empty())
      throw Unavailable{"the Sentinels disagree about the primary " + address_.service};
    if (!doubtful) failure.rethrow();
    if (primary_ == Endpoint{}) return *doubtful;
    throw Unavailable{"no Sentinel that answers is among a majority"};
  }

  [[nodiscard]] bool is_still_primary() const {
    if (primary_ == Endpoint{}) return false;
    try {
      Host{primary_}.connect([&](const std::string& ip) {
        return PrimaryConnection{primary_address_, primary_, ip, timeout_};
      });
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  Endpoint follow(Answer answer) { return followed_.emplace(std::move(answer)).primary; }

  /// One Sentinel may give a name where another gives its address.
  static bool is_same(const Endpoint& one, const Endpoint& other) {
    if (one.port != other.port || one.host == other.host) return one == other;
    try {
      const std::vector<std::string> ips = resolve(one);
      return std::ranges::find_first_of(ips, resolve(other)) != ips.end();
    } catch (const Unreachable&) {
      return false;
    }
  }

  const Address primary_address_;
  const Address address_;
  const Duration timeout_;
  Endpoint primary_;
  std::optional<Answer> followed_;
  std::vector<Sentinel> failed_;
  Throttle throttle_{4};
};

}  // namespace cachewright::detail::redis
