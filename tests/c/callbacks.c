/* Callbacks that fail or free things, and when `drop` runs. */
#include "fixtures.h"

static void a_managers_callbacks_are_dropped_once_when_it_is_freed(void) {
  record evictor = {0}, spiller = {0}, monitor = {0}, rejected = {0};
  mm_handle mm = small_manager(), store;
  OK(mm_set_evictor(mm, evict, &evictor, count_drop));
  OK(mm_set_task_spiller(mm, spill_task, &spiller, count_drop));
  OK(mm_set_storage_lock(mm, lock, unlock, &monitor, count_drop));
  EQUAL(mm_set_evictor(mm, evict, &rejected, count_drop), MM_INVALID_ARGUMENT);
  EQUAL(mm_set_task_spiller(mm, spill_task, &rejected, count_drop), MM_INVALID_ARGUMENT);
  EQUAL(mm_set_storage_lock(mm, lock, unlock, &rejected, count_drop), MM_INVALID_ARGUMENT);
  EQUAL(mm_store_new(mm, see_block, &rejected, count_drop, &store), MM_INVALID_ARGUMENT);
  OK(mm_acquire_storage(mm, MM_OFF_HEAP, 1, 10));
  CHECK(monitor.calls > 0 && monitor.bytes == monitor.calls);
  EQUAL(evictor.drops + spiller.drops + monitor.drops, 0);
  OK(mm_free(mm));
  EQUAL(mm_free(mm), MM_INVALID_HANDLE);
  CHECK(evictor.drops == 1 && spiller.drops == 1 && monitor.drops == 1);
  EQUAL(rejected.drops, 0);
}

static void a_consumer_and_a_store_are_dropped_once_in_any_order_of_frees(void) {
  for (int manager_first = 0; manager_first < 2; manager_first++) {
    record spiller = {0}, listener = {0};
    mm_handle mm = small_manager(), sort, store;
    int64_t freed;
    OK(mm_consumer_new(mm, MM_OFF_HEAP, 1, "sort", spill, &spiller, count_drop, &sort));
    OK(mm_store_new(mm, see_block, &listener, count_drop, &store));
    OK(mm_release_task(mm, 1, &freed));
    if (manager_first) OK(mm_free(mm));
    EQUAL(spiller.drops + listener.drops, 0);
    OK(mm_consumer_free(sort));
    OK(mm_store_free(store));
    CHECK(spiller.drops == 1 && listener.drops == 1);
    if (!manager_first) OK(mm_free(mm));
    CHECK(spiller.drops == 1 && listener.drops == 1);
  }
}

static void a_free_that_waits_takes_a_manager_a_consumer_or_a_store_and_nothing_else(void) {
  record spiller = {0}, listener = {0};
  mm_handle mm = small_manager(), sort, store, page;
  void *data;
  OK(mm_consumer_new(mm, MM_OFF_HEAP, 1, "sort", spill, &spiller, count_drop, &sort));
  OK(mm_store_new(mm, see_block, &listener, count_drop, &store));
  OK(mm_page_new(sort, 10, 0, &data, &page));
  FAILS(mm_free_and_wait(page), MM_INVALID_HANDLE, "that of a page");
  OK(mm_free_and_wait(sort));
  OK(mm_free_and_wait(store));
  CHECK(spiller.drops == 1 && listener.drops == 1 && used(mm, MM_EXECUTION) == 0);
  OK(mm_free_and_wait(mm));
  FAILS(mm_free_and_wait(sort), MM_INVALID_HANDLE, "stale");
  FAILS(mm_free_and_wait(store), MM_INVALID_HANDLE, "stale");
  FAILS(mm_free_and_wait(mm), MM_INVALID_HANDLE, "stale");
}

static void drop_runs_for_a_consumer_that_cannot_spill(void) {
  record data = {0};
  mm_handle mm = small_manager(), join;
  OK(mm_consumer_new(mm, MM_OFF_HEAP, 1, "join", NULL, &data, count_drop, &join));
  EQUAL(data.drops, 0);
  OK(mm_consumer_free(join));
  EQUAL(data.drops, 1);
  OK(mm_free(mm));
}

static void an_object_is_dropped_with_its_last_pin_and_not_if_refused(void) {
  record object = {0}, refused = {0};
  mm_handle mm = small_manager(), store, pin;
  const void *data;
  int64_t bytes;
  OK(mm_store_new(mm, NULL, NULL, NULL, &store));
  OK(mm_store_put_object(store, MM_OFF_HEAP, 1, 0, &object, 600, count_drop));
  OK(mm_store_pin(store, 1, &data, &bytes, &pin));
  CHECK(data == &object);
  EQUAL(mm_store_put_object(store, MM_OFF_HEAP, 2, 0, &refused, 600, count_drop), MM_REFUSED);
  OK(mm_store_remove(store, 1));
  EQUAL(object.drops, 0);
  OK(mm_pin_free(pin));
  OK(mm_store_free(store));
  OK(mm_free(mm));
  CHECK(object.drops == 1 && refused.drops == 0);
}

static mm_status free_own_manager(void *user_data, mm_mode mode, uint64_t block, int64_t bytes) {
  record *seen = user_data;
  OK(evict(seen, mode, block, bytes));
  OK(mm_free(seen->handle));
  EQUAL(seen->drops, 0);
  return MM_OK;
}

static void an_evictor_that_frees_its_manager_is_dropped_after_it_returns(void) {
  record seen = {.handle = small_manager()};
  OK(mm_set_evictor(seen.handle, free_own_manager, &seen, count_drop));
  OK(mm_acquire_storage(seen.handle, MM_OFF_HEAP, 1, 1000));
  EQUAL(mm_acquire_storage(seen.handle, MM_OFF_HEAP, 2, 100), MM_CLOSED);
  EQUAL(seen.drops, 1);
}

static mm_status free_own_consumer(void *user_data, mm_handle self, mm_handle by, int64_t bytes) {
  OK(mm_consumer_free(self));
  note_call(user_data, by, bytes);
  return MM_OK;
}

static void a_spill_that_frees_its_consumer_is_dropped_after_it_returns(void) {
  record seen = {0};
  mm_handle mm = small_manager(), sort, join;
  int64_t granted;
  OK(mm_consumer_new(mm, MM_OFF_HEAP, 1, "sort", free_own_consumer, &seen, count_drop, &sort));
  OK(mm_consumer_acquire(sort, 1000, MM_WHOLE, 0, &granted));
  join = consumer_holding(mm, 1, "join", 700);
  CHECK(seen.calls == 1 && seen.drops == 1);
  OK(mm_consumer_free(join));
  OK(mm_free(mm));
}

static mm_status disk_is_full(void *user_data, uint64_t block, const void *data, int64_t bytes) {
  see_block(user_data, block, data, bytes);
  return mm_fail("the disk is full");
}

static void a_failing_callbacks_words_reach_the_caller_and_nothing_changes(void) {
  static const char rows[1000];
  record seen = {0};
  mm_handle mm = small_manager(), store;
  int64_t granted;
  OK(mm_store_new(mm, disk_is_full, &seen, NULL, &store));
  OK(mm_store_put(store, 1, 0, rows, 900));
  FAILS(mm_acquire_execution(mm, MM_OFF_HEAP, 1, 400, -1, &granted), MM_CALLBACK_FAILED,
        "the disk is full");
  OK(mm_store_contains(store, 1));
  EQUAL(used(mm, MM_EXECUTION), 0);
  OK(mm_store_free(store));
  OK(mm_free(mm));
}

static void a_failures_words_stay_as_one_line_of_text(void) {
  FAILS(mm_fail("no /tmp/caf\xe9.dat"), MM_CALLBACK_FAILED, "no /tmp/caf\\xe9.dat");
  FAILS(mm_fail("a\nb\x1b[2J\xe2\x80\xa8"), MM_CALLBACK_FAILED, "a\\nb\\u{1b}[2J\\u{2028}");
  FAILS(mm_fail("\"caf\xc3\xa9\" C:\\"), MM_CALLBACK_FAILED, "\"caf\xc3\xa9\" C:\\");
}

static record cause;

/* It meets an error of its own, as a destructor may. */
static void drop_cause(void *user_data) {
  count_drop(user_data);
  EQUAL(mm_page_free(0), MM_INVALID_HANDLE);
}

static mm_status fail_with_cause(void *unused, mm_mode mode, uint64_t block, int64_t bytes) {
  (void)unused, (void)mode, (void)block, (void)bytes;
  return mm_fail_with("the disk is full", &cause, drop_cause);
}

static mm_status ask_for_storage(void *mm, mm_handle self, mm_handle trigger, int64_t bytes) {
  (void)self, (void)trigger, (void)bytes;
  return mm_acquire_storage(*(mm_handle *)mm, MM_OFF_HEAP, 2, 500);
}

static void a_cause_reaches_the_caller_through_nested_callbacks_and_is_dropped_once(void) {
  mm_handle mm = small_manager(), sort;
  int64_t bytes;
  OK(mm_set_evictor(mm, fail_with_cause, NULL, NULL));
  OK(mm_consumer_new(mm, MM_OFF_HEAP, 1, "sort", ask_for_storage, &mm, NULL, &sort));
  OK(mm_consumer_acquire(sort, 100, MM_WHOLE, 0, &bytes));
  OK(mm_acquire_storage(mm, MM_OFF_HEAP, 1, 900));
  FAILS(mm_spill_task(mm, MM_OFF_HEAP, 1, 100, &bytes), MM_CALLBACK_FAILED, "the disk is full");
  CHECK(mm_last_cause(drop_cause) == &cause && mm_last_cause(drop_cause) == &cause);
  CHECK(mm_last_cause(count_drop) == NULL && mm_last_cause(NULL) == NULL);
  EQUAL(cause.drops, 0);

  FAILS(mm_free(0), MM_INVALID_HANDLE, "manager");
  CHECK(mm_last_cause(drop_cause) == NULL && cause.drops == 1);
  FAILS(mm_fail_with(NULL, &cause, drop_cause), MM_INVALID_ARGUMENT, "message");
  EQUAL(cause.drops, 2);
  OK(mm_consumer_free(sort));
  OK(mm_free(mm));
}

int main(void) {
  RUN(a_cause_reaches_the_caller_through_nested_callbacks_and_is_dropped_once);
  RUN(a_failures_words_stay_as_one_line_of_text);
  RUN(a_managers_callbacks_are_dropped_once_when_it_is_freed);
  RUN(a_consumer_and_a_store_are_dropped_once_in_any_order_of_frees);
  RUN(a_free_that_waits_takes_a_manager_a_consumer_or_a_store_and_nothing_else);
  RUN(drop_runs_for_a_consumer_that_cannot_spill);
  RUN(an_object_is_dropped_with_its_last_pin_and_not_if_refused);
  RUN(an_evictor_that_frees_its_manager_is_dropped_after_it_returns);
  RUN(a_spill_that_frees_its_consumer_is_dropped_after_it_returns);
  RUN(a_failing_callbacks_words_reach_the_caller_and_nothing_changes);
  return 0;
}
