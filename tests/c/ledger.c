/* Settings, storage, execution and the reports, through the header and the built library. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <sched.h>

#include "fixtures.h"

static mm_status with_off_heap_size(const char *size, mm_handle *mm) {
  char conf[128];
  snprintf(conf, sizeof conf, "spark.memory.offHeap.enabled true\nspark.memory.offHeap.size %s", size);
  return mm_new(conf, 0, 1, mm);
}

static int64_t off_heap_bytes(const char *size) {
  mm_handle mm;
  int64_t bytes;
  OK(with_off_heap_size(size, &mm));
  OK(mm_max_storage(mm, MM_OFF_HEAP, &bytes));
  OK(mm_free(mm));
  return bytes;
}

static void sizes_are_read_with_and_without_units(void) {
  const char *bad[] = {"1.5g", "-1", "12 apples", "0"};
  mm_handle mm;
  EQUAL(off_heap_bytes("3g"), 3221225472);
  EQUAL(off_heap_bytes("768m"), 805306368);
  EQUAL(off_heap_bytes("4096"), 4096);
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
    FAILS(with_off_heap_size(bad[i], &mm), MM_INVALID_SETTING, "spark.memory.offHeap.size");
    SAYS(mm_last_error(), bad[i]);
  }
}

static void a_heap_is_divided_as_spark_divides_it(void) {
  const int64_t mib = 1 << 20;
  mm_handle mm;
  int64_t size, bytes;
  const char *text;
  OK(mm_new("", 1300 * mib, 4, &mm));
  OK(mm_pool_info(mm, MM_ON_HEAP, MM_EXECUTION, &size, &bytes));
  EQUAL(size, 300 * mib);
  OK(mm_page_size(mm, &bytes));
  EQUAL(bytes, 8 * mib);
  OK(mm_describe(mm, &text));
  SAYS(text, "300 MiB");
  OK(mm_free(mm));
}

static void storage_borrows_free_execution_memory_and_no_more(void) {
  mm_handle mm = small_manager();
  const char *text;
  int64_t granted;
  OK(mm_acquire_execution(mm, MM_OFF_HEAP, 1, 100, 0, &granted));
  OK(mm_acquire_storage(mm, MM_OFF_HEAP, 1, 600));
  OK(mm_acquire_unroll(mm, MM_OFF_HEAP, 2, 300));
  FAILS(mm_acquire_storage(mm, MM_OFF_HEAP, 33, 1), MM_REFUSED, "block 33");
  OK(mm_explain_storage(mm, MM_OFF_HEAP, &text));
  SAYS(text, "block 33");
  OK(mm_holders(mm, MM_OFF_HEAP, &text));
  SAYS(text, "Largest holders:\n  task ");
  OK(mm_release_unroll(mm, MM_OFF_HEAP, 300));
  OK(mm_release_storage(mm, MM_OFF_HEAP, 100));
  EQUAL(used(mm, MM_STORAGE), 500);
  OK(mm_release_all_storage(mm));
  EQUAL(mm_release_storage(mm, MM_OFF_HEAP, 1), MM_OVER_RELEASED);
  OK(mm_free(mm));
}

static void execution_evicts_down_to_the_protected_region(void) {
  record seen = {.handle = small_manager()};
  mm_handle mm = seen.handle;
  mm_figures figures;
  const char *text;
  int64_t granted;
  OK(mm_set_evictor(mm, evict, &seen, NULL));
  OK(mm_acquire_storage(mm, MM_OFF_HEAP, 1, 1000));
  OK(mm_acquire_execution(mm, MM_OFF_HEAP, 7, 800, -1, &granted));
  EQUAL(granted, 500);
  EQUAL(seen.subject, 0);
  OK(mm_explain_task(mm, MM_OFF_HEAP, 7, &text));
  SAYS(text, "protected");
  OK(mm_metrics(mm, &figures));
  EQUAL(figures.evicted_bytes, 500);
  EQUAL(figures.short_grants, 1);
  EQUAL(figures.pools[MM_OFF_HEAP][MM_STORAGE].peak, 1000);
  EQUAL(figures.pools[MM_OFF_HEAP][MM_EXECUTION].used, 500);
  OK(mm_acquire_storage(mm, MM_OFF_HEAP, 42, 100));
  EQUAL(seen.subject, 42);
  OK(mm_free(mm));
}

static void tasks_share_what_is_not_unmanaged(void) {
  mm_handle mm = small_manager();
  int64_t bytes;
  OK(mm_set_unmanaged(mm, MM_OFF_HEAP, 200));
  OK(mm_acquire_execution(mm, MM_OFF_HEAP, INT64_MIN, 100, 0, &bytes));
  OK(mm_task_share(mm, MM_OFF_HEAP, INT64_MIN, &bytes));
  EQUAL(bytes, 800);
  OK(mm_task_share(mm, MM_OFF_HEAP, 2, &bytes));
  EQUAL(bytes, 400);
  OK(mm_acquire_execution(mm, MM_OFF_HEAP, 2, 900, 0, &bytes));
  EQUAL(bytes, 400);
  EQUAL(mm_release_execution(mm, MM_OFF_HEAP, 2, 401), MM_OVER_RELEASED);
  OK(mm_task_usage(mm, 2, &bytes));
  EQUAL(bytes, 0);
  OK(mm_release_task(mm, INT64_MIN, &bytes));
  EQUAL(bytes, 100);
  OK(mm_free(mm));
}

typedef struct {
  mm_handle mm;
  pthread_t thread;
  mm_status status;
  int64_t granted;
} waiter;

static void *acquire_without_deadline(void *argument) {
  waiter *self = argument;
  self->status = mm_acquire_execution(self->mm, MM_OFF_HEAP, 2, 200, -1, &self->granted);
  return NULL;
}

/* Task 1 takes the whole pool, and task 2 waits on another thread. */
static void start_waiting(waiter *self) {
  mm_figures figures;
  int64_t granted;
  self->mm = small_manager();
  OK(mm_acquire_execution(self->mm, MM_OFF_HEAP, 1, 1000, 0, &granted));
  EQUAL(pthread_create(&self->thread, NULL, acquire_without_deadline, self), 0);
  do {
    sched_yield();
    OK(mm_metrics(self->mm, &figures));
  } while (figures.waits == 0);
}

static mm_status outcome(waiter *self) {
  EQUAL(pthread_join(self->thread, NULL), 0);
  return self->status;
}

static void a_wait_ends_with_a_release_a_deadline_a_cancel_or_a_free(void) {
  waiter task;
  int64_t granted;
  start_waiting(&task);
  FAILS(mm_acquire_execution(task.mm, MM_OFF_HEAP, 3, 100, 5, &granted), MM_TIMED_OUT, "task 1");
  OK(mm_release_execution(task.mm, MM_OFF_HEAP, 1, 500));
  OK(outcome(&task));
  EQUAL(task.granted, 200);
  OK(mm_free(task.mm));

  start_waiting(&task);
  OK(mm_cancel_task(task.mm, 2));
  EQUAL(outcome(&task), MM_CANCELLED);
  OK(mm_free(task.mm));

  start_waiting(&task);
  OK(mm_free(task.mm));
  EQUAL(outcome(&task), MM_CLOSED);
}

static void *read_last_error(void *unused) {
  CHECK(strcmp(mm_last_error(), "") == 0);
  return unused;
}

static void the_last_error_is_each_threads_own(void) {
  pthread_t thread;
  EQUAL(mm_fail("mine"), MM_CALLBACK_FAILED);
  EQUAL(pthread_create(&thread, NULL, read_last_error, NULL), 0);
  EQUAL(pthread_join(thread, NULL), 0);
  SAYS(mm_last_error(), "mine");
}

static void the_function_table_leads_to_the_same_ledger(void) {
  const mm_api *api = mm_get_api(MM_API_VERSION);
  mm_handle mm = small_manager();
  EQUAL(api->version, MM_API_VERSION);
  OK(api->mm_acquire_storage(mm, MM_OFF_HEAP, 1, 123));
  EQUAL(used(mm, MM_STORAGE), 123);
  OK(api->mm_free(mm));
  CHECK(mm_get_api(MM_API_VERSION + 1) == NULL);
  SAYS(mm_last_error(), "version");
}

int main(void) {
  RUN(sizes_are_read_with_and_without_units);
  RUN(a_heap_is_divided_as_spark_divides_it);
  RUN(storage_borrows_free_execution_memory_and_no_more);
  RUN(execution_evicts_down_to_the_protected_region);
  RUN(tasks_share_what_is_not_unmanaged);
  RUN(a_wait_ends_with_a_release_a_deadline_a_cancel_or_a_free);
  RUN(the_last_error_is_each_threads_own);
  RUN(the_function_table_leads_to_the_same_ledger);
  return 0;
}
