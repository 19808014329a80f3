// No callback is running once its owner's destructor has returned, and that never deadlocks.
#include <unistd.h>

#include <atomic>
#include <future>
#include <memledger.hpp>
#include <mutex>
#include <thread>

#include "support.hpp"

using namespace memledger;
using namespace std::chrono_literals;

namespace {

void await(const std::atomic<bool> &flag) {
  while (!flag) std::this_thread::sleep_for(1ms);
}

/// A callback that lasts long enough for a destructor that does not wait to overtake it.
struct Slow {
  std::atomic<bool> entered{false}, destroyed{false};

  auto callback() {
    const auto note = [](Slow *self) { self->destroyed = true; };
    return [self = std::shared_ptr<Slow>(this, note)](auto...) {
      self->entered = true;
      std::this_thread::sleep_for(100ms);
    };
  }
};

/// Asks for 300 bytes on another thread, which the future's destructor joins.
std::future<mm_status> ask(ConsumerRef asker) {
  return std::async(std::launch::async, [asker] {
    int64_t granted;
    return mm_consumer_acquire(asker.handle(), 300, MM_REQUIRED, 0, &granted);
  });
}

template <class Spill> Consumer holding(ManagerRef manager, int64_t bytes, Spill spill) {
  Consumer consumer(manager, off_heap, 1, "sort", std::move(spill));
  consumer.acquire(bytes, Grant::whole);
  return consumer;
}

/// `make(manager, callback)` returns the owner of a callback that the next request needs.
template <class Make> void check_that_its_end_waits(Make make) {
  for (const int way : {0, 1, 2}) {
    Slow slow;
    Manager manager = small_manager();
    const Consumer asker(manager, off_heap, 1, "join");
    auto owner = std::optional(make(manager, slow.callback()));
    const auto request = ask(asker);
    await(slow.entered);
    if (way == 0) owner.reset();
    if (way == 1) owner->reset();
    if (way == 2) *owner = typename decltype(owner)::value_type();
    CHECK(slow.destroyed);
  }
}

void a_manager_outwaits_its_evictor_its_task_spiller_and_its_storage_lock() {
  check_that_its_end_waits([](Manager &manager, auto callback) {
    CHECK(manager.acquire_storage(off_heap, 1, 1000));
    manager.set_evictor(std::move(callback));
    return std::move(manager);
  });
  check_that_its_end_waits([](Manager &manager, auto callback) {
    EQUAL(manager.acquire_execution(off_heap, 1, 1000), 1000);
    manager.set_task_spiller(std::move(callback));
    return std::move(manager);
  });
  check_that_its_end_waits([](Manager &manager, auto callback) {
    struct Lock {
      decltype(callback) lock;
      void unlock() {}
    };
    CHECK(manager.acquire_storage(off_heap, 1, 1000) && manager.release_storage(off_heap, 1000));
    manager.set_storage_lock(std::make_shared<Lock>(Lock{std::move(callback)}));
    return std::move(manager);
  });
}

void a_consumer_an_owner_and_a_store_outwait_their_callbacks() {
  check_that_its_end_waits(
      [](Manager &manager, auto callback) { return holding(manager, 1000, std::move(callback)); });
  check_that_its_end_waits([](Manager &manager, auto callback) {
    Consumer cache = Consumer::owner(manager, off_heap, "cache", std::move(callback));
    cache.acquire(1000, Grant::whole);
    return cache;
  });
  check_that_its_end_waits([](Manager &manager, auto callback) {
    Store store(manager, std::move(callback));
    CHECK(store.put_object(off_heap, 1, 0, std::make_unique<int>(), 1000));
    return store;
  });
}

void a_store_outwaits_its_listener_though_c_has_freed_its_manager() {
  Slow slow;
  Manager manager = small_manager();
  Store store(manager, slow.callback());
  CHECK(store.put_object(off_heap, 1, 0, std::make_unique<int>(), 1000));
  const Consumer asker(manager, off_heap, 1, "join");
  const auto request = ask(asker);
  await(slow.entered);
  OK(mm_free(manager.detach()));
  store.reset();
  CHECK(slow.destroyed);
}

void a_consumer_outwaits_its_spill_though_an_allocator_keeps_its_bytes() {
  Slow slow;
  const Manager manager = small_manager();
  Consumer sort = holding(manager, 1000, [call = slow.callback()](ConsumerRef self, auto...) {
    call();
    self.release(300);
  });
  const MemoryResource resource(sort);
  const Consumer asker(manager, off_heap, 1, "join");
  auto request = ask(asker);
  await(slow.entered);
  sort.reset();
  CHECK(slow.destroyed);
  // Unless it came first, the callback met a stale handle, which is not the asker's failure.
  CHECK(request.get() != MM_CALLBACK_FAILED);
}

void a_callback_outwaits_another_whose_owner_it_destroys() {
  Slow slow;
  const Manager first = small_manager(), second = small_manager();
  Consumer other = holding(first, 1000, slow.callback());
  const Consumer asker(first, off_heap, 1, "join");
  const Consumer sort = holding(second, 1000, [&](auto...) { other.reset(); });
  const auto request = ask(asker);
  await(slow.entered);
  CHECK(!sort.try_acquire(1) && slow.destroyed);
}

void a_callback_may_destroy_its_own_owner() {
  Manager manager = small_manager();
  Consumer sort = holding(manager, 1000, [&](auto...) { sort.reset(); });
  Consumer asker(manager, off_heap, 1, "join");
  CHECK(asker.try_acquire(300) && asker.release(300));
  Store store(manager, [&](auto...) {
    store.reset();
    manager.reset();
  });
  CHECK(store.put_object(off_heap, 1, 0, std::make_unique<int>(), 1000));
  EQUAL(ask(asker).get(), MM_CLOSED);
}

void two_callbacks_may_destroy_each_others_owners() {
  const Manager managers[] = {small_manager(), small_manager()};
  std::atomic<bool> entered[2] = {};
  Consumer sorts[2], askers[2];
  for (const int own : {0, 1}) {
    askers[own] = Consumer(managers[own], off_heap, 1, "join");
    sorts[own] = holding(managers[own], 1000, [&, own](ConsumerRef self, auto...) {
      self.release(1000);
      entered[own] = true;
      await(entered[1 - own]);
      sorts[1 - own].reset();
    });
  }
  auto first = ask(askers[0]), second = ask(askers[1]);
  CHECK(first.get() == MM_OK && second.get() == MM_OK);
}

void an_evictor_may_destroy_a_consumer_whose_spill_waits_for_the_storage_lock() {
  const Manager manager = small_manager();
  manager.set_storage_lock(std::make_shared<std::recursive_mutex>());
  std::atomic<bool> spilling{false}, evicting{false};
  Consumer sort = holding(manager, 1000, [&](auto...) {
    spilling = true;
    await(evicting);
    CHECK(manager.acquire_unroll(off_heap, 2, 0));
  });
  const Consumer asker(manager, off_heap, 1, "join");
  auto request = ask(asker);
  await(spilling);
  CHECK(sort.release(500) && manager.acquire_storage(off_heap, 1, 500));
  manager.set_evictor([&](ManagerRef self, Mode mode, auto...) {
    if (!evicting.exchange(true)) sort.reset();
    self.release_storage(mode, 500);
  });
  CHECK(manager.acquire_storage(off_heap, 3, 100));
  EQUAL(request.get(), MM_OK);
}

void a_host_with_one_thread_may_leave_its_scope_near_the_processs_limit() {
  Slow slow;
  std::atomic<bool> leaving{false};
  std::string unbooked;
  {
    const Manager manager("spark.memory.offHeap.size 256m\nspark.memledger.sharing elastic\n"
                          "spark.memledger.processLimit 200m");
    const Store store(manager, [&, call = slow.callback()](auto...) {
      await(leaving);
      call();
    });
    CHECK(store.put_object(off_heap, 1, 0, std::make_unique<int>(), 32 * MiB));
    unbooked.assign(256 * MiB, 'x');
    leaving = true;
    await(slow.entered);
  }
  CHECK(slow.destroyed);
}

} // namespace

int main() {
  alarm(120); // A deadlock fails.
  RUN(a_manager_outwaits_its_evictor_its_task_spiller_and_its_storage_lock);
  RUN(a_consumer_an_owner_and_a_store_outwait_their_callbacks);
  RUN(a_store_outwaits_its_listener_though_c_has_freed_its_manager);
  RUN(a_consumer_outwaits_its_spill_though_an_allocator_keeps_its_bytes);
  RUN(a_callback_outwaits_another_whose_owner_it_destroys);
  RUN(a_callback_may_destroy_its_own_owner);
  RUN(two_callbacks_may_destroy_each_others_owners);
  RUN(an_evictor_may_destroy_a_consumer_whose_spill_waits_for_the_storage_lock);
  RUN(a_host_with_one_thread_may_leave_its_scope_near_the_processs_limit);
}
