/* Elastic sharing: loans and their recall, due grants, reruns, and a step aside between requests. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <time.h>

#include "fixtures.h"

static int64_t granted(mm_handle mm, int64_t task, int64_t bytes) {
  OK(mm_acquire_execution(mm, MM_OFF_HEAP, task, bytes, 0, &bytes));
  return bytes;
}

/* Tasks 1 and 2 are open, so each has a share of 600. The older holds 100. */
static mm_handle two_tasks(void) {
  mm_handle mm;
  OK(mm_new("spark.memory.offHeap.size 1200\nspark.memledger.sharing elastic\n"
            "spark.memledger.requiredWaitTimeout 1s",
            0, 2, &mm));
  OK(mm_open_task(mm, 1, 1));
  OK(mm_open_task(mm, 2, 1));
  EQUAL(granted(mm, 1, 100), 100);
  return mm;
}

/* Task 2 has borrowed 200, and 300 are free. */
static mm_handle with_a_loan(void) {
  mm_handle mm = two_tasks();
  EQUAL(granted(mm, 2, 800), 800);
  return mm;
}

static void lending_is_turned_off_and_on_in_one_mode(void) {
  mm_handle mm = two_tasks();
  OK(mm_set_lending(mm, MM_OFF_HEAP, 0));
  EQUAL(granted(mm, 2, 800), 600);
  OK(mm_acquire_required(mm, MM_OFF_HEAP, 2, 50, 0));
  OK(mm_set_lending(mm, MM_OFF_HEAP, 1));
  OK(mm_set_lending(mm, MM_ON_HEAP, 0));
  EQUAL(granted(mm, 2, 100), 100);
  OK(mm_free(mm));
}

static void a_rerun_is_marked_before_it_asks_and_borrows_nothing(void) {
  mm_handle mm = two_tasks();
  FAILS(mm_mark_rerun(mm, 1, 7), MM_INVALID_ARGUMENT, "task 1");
  FAILS(mm_mark_rerun(mm, 3, 7), MM_INVALID_ARGUMENT, "task 3");
  OK(mm_mark_rerun(mm, 2, 7));
  EQUAL(granted(mm, 2, 800), 600);
  OK(mm_free(mm));
}

static void a_request_within_its_share_recalls_a_loan(void) {
  record recaller = {0}, rejected = {0};
  mm_handle mm = recaller.handle = with_a_loan();
  OK(mm_set_loan_recaller(mm, spill_task, &recaller, count_drop));
  EQUAL(mm_set_loan_recaller(mm, spill_task, &rejected, count_drop), MM_INVALID_ARGUMENT);
  EQUAL(granted(mm, 1, 400), 400);
  CHECK(recaller.calls == 1 && recaller.subject == 2 && recaller.bytes >= 100);
  OK(mm_free_and_wait(mm));
  CHECK(recaller.drops == 1 && rejected.drops == 0);
}

static mm_status fail_to_recall(void *user_data, mm_mode mode, int64_t task, int64_t bytes) {
  (void)user_data, (void)mode, (void)task, (void)bytes;
  return mm_fail("disk full");
}

static void a_failed_recall_fails_the_request_that_asked(void) {
  mm_handle mm = with_a_loan();
  int64_t bytes;
  OK(mm_set_loan_recaller(mm, fail_to_recall, NULL, NULL));
  FAILS(mm_acquire_execution(mm, MM_OFF_HEAP, 1, 400, 0, &bytes), MM_CALLBACK_FAILED, "disk full");
  EQUAL(used(mm, MM_EXECUTION), 900);
  OK(mm_free(mm));
}

static void a_due_grant_takes_what_there_is_at_its_deadline_and_at_most_sparks_share(void) {
  mm_handle mm = with_a_loan();
  int64_t bytes = -1;
  OK(mm_acquire_due(mm, MM_OFF_HEAP, 1, 400, 0, &bytes));
  EQUAL(bytes, 300);
  OK(mm_release_execution(mm, MM_OFF_HEAP, 1, bytes));
  OK(mm_release_execution(mm, MM_OFF_HEAP, 2, 200));
  OK(mm_acquire_due(mm, MM_OFF_HEAP, 1, 900, -1, &bytes));
  EQUAL(bytes, 500);
  OK(mm_free(mm));
}

static void *require_600_for_task_1(void *mm) {
  OK(mm_acquire_required(*(mm_handle *)mm, MM_OFF_HEAP, 1, 600, -1));
  return NULL;
}

static void a_running_task_hears_once_that_it_must_step_aside(void) {
  const struct timespec millisecond = {0, 1000000};
  mm_handle mm = two_tasks();
  mm_status status;
  pthread_t older;
  int64_t figure;
  EQUAL(granted(mm, 2, 600), 600);
  OK(mm_check_step_aside(mm, 2));
  OK(mm_check_step_aside(mm, 99));

  /* If task 2 is never told, this request is refused, which ends the test. */
  EQUAL(pthread_create(&older, NULL, require_600_for_task_1, &mm), 0);
  while ((status = mm_check_step_aside(mm, 2)) == MM_OK) nanosleep(&millisecond, NULL);
  FAILS(status, MM_STEP_ASIDE, "task 2");
  OK(mm_check_step_aside(mm, 2));
  OK(mm_release_task(mm, 2, &figure));
  EQUAL(pthread_join(older, NULL), 0);
  OK(mm_counter(mm, "step_asides", &figure));
  EQUAL(figure, 1);
  OK(mm_free(mm));
}

int main(void) {
  RUN(lending_is_turned_off_and_on_in_one_mode);
  RUN(a_rerun_is_marked_before_it_asks_and_borrows_nothing);
  RUN(a_request_within_its_share_recalls_a_loan);
  RUN(a_failed_recall_fails_the_request_that_asked);
  RUN(a_due_grant_takes_what_there_is_at_its_deadline_and_at_most_sparks_share);
  RUN(a_running_task_hears_once_that_it_must_step_aside);
  return 0;
}
