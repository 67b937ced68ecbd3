#include "cachewright/asio.hpp"

#include "support/replying_store.hpp"

namespace support::asio_test {

namespace net = cw::detail::net;

class Asio : public testing::Test {
 protected:
  Asio() { store.rows.set(1, "old"); }

  template <class Coroutine>
  void run(Coroutine coroutine) {
    auto ended = net::co_spawn(*loop, std::move(coroutine), net::use_future);
    loop->run();
    ended.get();
  }

  std::optional<net::io_context> loop{std::in_place};
  ReplyingStore store;
  Through cache{std::ref(store)};
};

TEST_F(Asio, ACoroutineResumesOnItsOwnExecutor) {
  run([&]() -> net::awaitable<void> {
    const auto home = std::this_thread::get_id();
    EXPECT_EQ(copy_of(co_await cw::async_wait(cache.get_async(1))), "old");
    EXPECT_EQ(std::this_thread::get_id(), home);
    co_await cw::async_wait(cache.put_async(1, "new"), net::use_awaitable);
    cw::PendingWrite write = co_await cw::async_wait(cache.begin_write_async(2));
    co_await cw::async_wait(write.finish_async());
    const std::vector<int> keys{1, 2};
    EXPECT_EQ(copy_of((co_await cw::async_wait(cache.get_many_async(keys))).at(0)), "new");
    store.rows.after_load = [](int) { throw std::domain_error{"broken"}; };
    EXPECT_THROW(co_await cw::async_wait(cache.get_async(3)), std::domain_error);
    EXPECT_EQ(std::this_thread::get_id(), home);
  });
}

TEST_F(Asio, AHandlerIsPostedEvenForAHitAndAFutureWorks) {
  EXPECT_EQ(copy_of(cw::async_wait(cache.get_async(1), net::use_future).get()), "old");
  Row seen;
  cw::async_wait(cache.get_async(1),
                 net::bind_executor(*loop, [&](const std::exception_ptr&,
                                               const cw::Ref<std::string>& row) { seen = *row; }));
  EXPECT_FALSE(seen);
  loop->run();
  EXPECT_EQ(seen, "old");
}

TEST_F(Asio, ACancellationEndsTheWaitAndNotTheLoad) {
  store.holds = true;
  net::cancellation_signal signal;
  std::exception_ptr error;
  const auto handler = [&](const std::exception_ptr& given, auto&&) { error = given; };
  cw::async_wait(cache.get_async(1),
                 net::bind_cancellation_slot(signal.slot(), net::bind_executor(*loop, handler)));
  const ReplyingStore::Call load = store.held.take();
  signal.emit(net::cancellation_type::terminal);
  loop->run();
  EXPECT_THROW(std::rethrow_exception(error), cw::detail::NetError);
  load.answer();
  EXPECT_EQ(copy_of(cache.get(1)), "old");
  EXPECT_EQ(store.rows.loads, 1);
}

TEST_F(Asio, AContextThatIsDestroyedTakesItsWaitingCoroutinesWithIt) {
  store.holds = true;
  const auto token = std::make_shared<int>();
  net::co_spawn(
      *loop, [&, token]() -> net::awaitable<void> { co_await cw::async_wait(cache.get_async(1)); },
      net::detached);
  loop->poll();
  const ReplyingStore::Call load = store.held.take();
  loop.reset();
  EXPECT_EQ(token.use_count(), 1);
  load.answer();
  EXPECT_EQ(copy_of(cache.get(1)), "old");
}

TEST_F(Asio, ALoaderMayBeAnAwaitable) {
  const auto one = [](const int& key) -> net::awaitable<Row> {
    co_await net::post(co_await net::this_coro::executor, net::use_awaitable);
    if (key < 0) throw std::domain_error{"negative"};
    co_return std::to_string(key);
  };
  const auto many = [](const std::vector<int>& keys) -> net::awaitable<std::vector<Row>> {
    co_return std::vector<Row>(keys.size(), "batch");
  };
  Reading single{cw::AwaitableLoader{loop->get_executor(), one}};
  Reading batched{cw::AwaitableLoader{loop->get_executor(), many}};
  run([&]() -> net::awaitable<void> {
    EXPECT_EQ(copy_of(co_await cw::async_wait(single.get_async(7))), "7");
    EXPECT_THROW(co_await cw::async_wait(single.get_async(-1)), std::domain_error);
    EXPECT_EQ(copy_of(co_await cw::async_wait(batched.get_async(7))), "batch");
  });
}

TEST_F(Asio, AnAwaitableLoaderIsCancelledWithItsCache) {
  std::optional<Reading> brief;
  const auto hanging = [&](int) -> net::awaitable<Row> {
    net::post(*loop, [&] { brief.reset(); });
    net::steady_timer timer{*loop, 1h};
    co_await timer.async_wait(net::use_awaitable);
    co_return "late";
  };
  brief.emplace(cw::AwaitableLoader{loop->get_executor(), hanging}, Options{.timeout = cw::never});
  run([&]() -> net::awaitable<void> {
    EXPECT_THROW(co_await cw::async_wait(brief->get_async(1)), cw::Error);
  });
}

TEST_F(Asio, AStoreMayAnswerWithAwaitables) {
  struct Store {
    void load(int, cw::Reply<std::string> reply) const {
      cw::spawn_reply(executor, []() -> net::awaitable<Row> { co_return "old"; }, std::move(reply));
    }
    void save(int key, const std::string&, cw::Reply<void> reply) const {
      erase(key, std::move(reply));
    }
    void erase(int, cw::Reply<void> reply) const {
      cw::spawn_reply(executor, []() -> net::awaitable<void> { co_return; }(), std::move(reply));
    }
    net::any_io_executor executor;
  };
  Through through{Store{loop->get_executor()}};
  run([&]() -> net::awaitable<void> {
    const auto edit = [](std::string& row) { row += '+'; };
    EXPECT_EQ(copy_of(co_await cw::async_wait(through.update_async(1, edit))), "old+");
  });
}

}  // namespace support::asio_test
