// Elastic sharing from C++: loans and their recall, due grants, reruns, and a polled step aside.
#include <chrono>
#include <future>
#include <memledger.hpp>

#include "support.hpp"

using namespace memledger;
using namespace std::chrono_literals;

namespace {

/// Tasks 1 and 2 are open, so each has a share of 600. The older holds 100.
Manager two_tasks() {
  Manager manager("spark.memory.offHeap.size 1200\nspark.memledger.sharing elastic\n"
                  "spark.memledger.requiredWaitTimeout 1s",
                  0, 2);
  manager.open_task(1, /*restartable=*/true);
  manager.open_task(2, /*restartable=*/true);
  EQUAL(manager.acquire_execution(off_heap, 1, 100), 100);
  return manager;
}

/// Task 2 has borrowed 200, and 300 are free.
Manager with_a_loan() {
  Manager manager = two_tasks();
  EQUAL(manager.acquire_execution(off_heap, 2, 800), 800);
  return manager;
}

void lending_is_turned_off_and_on() {
  const Manager manager = two_tasks();
  manager.set_lending(off_heap, false);
  EQUAL(manager.acquire_execution(off_heap, 2, 800), 600);
  manager.set_lending(off_heap, true);
  EQUAL(manager.acquire_execution(off_heap, 2, 100), 100);
}

void a_rerun_is_marked_before_it_asks_and_borrows_nothing() {
  const Manager manager = two_tasks();
  EQUAL(thrown_by<Error>([&] { manager.mark_rerun(1, 7); }).status(), MM_INVALID_ARGUMENT);
  manager.mark_rerun(2, 7);
  EQUAL(manager.acquire_execution(off_heap, 2, 800), 600);
}

void a_request_within_its_share_recalls_a_loan() {
  const Manager manager = with_a_loan();
  manager.set_loan_recaller([loan = std::make_unique<int64_t>(200)](
                                ManagerRef self, Mode mode, int64_t task, int64_t) {
    self.release_execution(mode, task, *loan);
  });
  EQUAL(manager.acquire_execution(off_heap, 1, 400), 400);
  EQUAL(manager.task_usage(2), 600);
}

void a_recallers_exception_reaches_the_request_that_asked() {
  struct DiskFull {};
  const Manager manager = with_a_loan();
  manager.set_loan_recaller([](ManagerRef, Mode, int64_t, int64_t) { throw DiskFull{}; });
  thrown_by<DiskFull>([&] { return manager.acquire_execution(off_heap, 1, 400); });
  EQUAL(used(manager), 900);
}

void a_due_grant_takes_what_there_is_at_its_deadline_and_at_most_sparks_share() {
  const Manager manager = with_a_loan();
  EQUAL(manager.acquire_due(off_heap, 1, 400, 0ms), 300);
  manager.release_execution(off_heap, 1, 300);
  manager.release_execution(off_heap, 2, 200);
  EQUAL(manager.acquire_due(off_heap, 1, 900), 500);
}

void a_running_task_hears_once_that_it_must_step_aside() {
  const Manager manager = two_tasks();
  EQUAL(manager.acquire_execution(off_heap, 2, 600), 600);
  auto older = std::async(std::launch::async, [&] { manager.acquire_required(off_heap, 1, 600); });
  const auto watchdog = [&] {
    while (older.wait_for(1ms) == std::future_status::timeout) manager.check_step_aside(2);
  };
  SAYS(thrown_by<StepAside>(watchdog).what(), "task 2");
  manager.check_step_aside(2);
  manager.release_task(2);
  older.get();
  EQUAL(manager.counter("step_asides"), 1);
}

} // namespace

int main() {
  RUN(lending_is_turned_off_and_on);
  RUN(a_rerun_is_marked_before_it_asks_and_borrows_nothing);
  RUN(a_request_within_its_share_recalls_a_loan);
  RUN(a_recallers_exception_reaches_the_request_that_asked);
  RUN(a_due_grant_takes_what_there_is_at_its_deadline_and_at_most_sparks_share);
  RUN(a_running_task_hears_once_that_it_must_step_aside);
}
