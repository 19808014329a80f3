/* Bad input to every function: an error that names the cause, and no change. */
#include "fixtures.h"

/* One live handle of each kind, and somewhere to write each kind of output. */
static mm_handle mm, consumer, page, store, pin, unroll, out;
static int64_t n;
static const char *text;
static const void *data;
static void *memory;
static mm_figures figures;
static mm_task_stats stats;
static record unused;

/* Repeated calls open the fast paths, which have checks of their own. */
static void create_all(void) {
  mm = small_manager();
  consumer = consumer_holding(mm, 1, "sort", 10);
  OK(mm_page_new(consumer, 10, 0, &memory, &page));
  OK(mm_store_new(mm, NULL, NULL, NULL, &store));
  OK(mm_store_put(store, 1, 0, "ten bytes", 10));
  OK(mm_store_pin(store, 1, &data, &n, &pin));
  OK(mm_unroll_new(store, MM_OFF_HEAP, 2, 0, &unroll));
  for (int i = 0; i < 10; i++) {
    OK(mm_acquire_execution(mm, MM_OFF_HEAP, 1, 1, 0, &n));
    OK(mm_consumer_acquire(consumer, 1, MM_WHOLE, 0, &n));
    OK(mm_acquire_storage(mm, MM_OFF_HEAP, 3, 1));
  }
}

static void check_unchanged_and_free_all(void) {
  EQUAL(used(mm, MM_EXECUTION), 40);
  EQUAL(used(mm, MM_STORAGE), 120);
  EQUAL(unused.drops, 0);
  OK(mm_unroll_free(unroll));
  OK(mm_pin_free(pin));
  OK(mm_store_free(store));
  OK(mm_page_free(page));
  OK(mm_consumer_free(consumer));
  OK(mm_free(mm));
}

#define BAD(call) FAILS(call, MM_INVALID_HANDLE, cause)

static void is_no_manager(mm_handle h, const char *cause) {
  BAD(mm_set_evictor(h, evict, &unused, count_drop));
  BAD(mm_set_task_spiller(h, spill_task, &unused, count_drop));
  BAD(mm_set_storage_lock(h, lock, unlock, &unused, count_drop));
  BAD(mm_set_unmanaged(h, MM_OFF_HEAP, 1));
  BAD(mm_acquire_storage(h, MM_OFF_HEAP, 1, 1));
  BAD(mm_acquire_unroll(h, MM_OFF_HEAP, 1, 1));
  BAD(mm_release_storage(h, MM_OFF_HEAP, 1));
  BAD(mm_release_unroll(h, MM_OFF_HEAP, 1));
  BAD(mm_release_all_storage(h));
  BAD(mm_acquire_execution(h, MM_OFF_HEAP, 1, 1, 0, &n));
  BAD(mm_release_execution(h, MM_OFF_HEAP, 1, 1));
  BAD(mm_release_task(h, 1, &n));
  BAD(mm_end_task(h, 1, &n, &text));
  BAD(mm_cancel_task(h, 1));
  BAD(mm_spill_task(h, MM_OFF_HEAP, 1, 1, &n));
  BAD(mm_task_usage(h, 1, &n));
  BAD(mm_task_share(h, MM_OFF_HEAP, 1, &n));
  BAD(mm_task_consumer_usage(h, MM_OFF_HEAP, 1, &n));
  BAD(mm_pool_info(h, MM_OFF_HEAP, MM_STORAGE, &n, &figures.waits));
  BAD(mm_max_storage(h, MM_OFF_HEAP, &n));
  BAD(mm_page_size(h, &n));
  BAD(mm_metrics(h, &figures));
  BAD(mm_snapshot(h, MM_TEXT, &text));
  BAD(mm_describe(h, &text));
  BAD(mm_explain_task(h, MM_OFF_HEAP, 1, &text));
  BAD(mm_explain_storage(h, MM_OFF_HEAP, &text));
  BAD(mm_holders(h, MM_OFF_HEAP, &text));
  BAD(mm_consumer_new(h, MM_OFF_HEAP, 1, "", spill, &unused, count_drop, &out));
  BAD(mm_owner_new(h, MM_OFF_HEAP, "", &out));
  BAD(mm_store_new(h, see_block, &unused, count_drop, &out));
  BAD(mm_acquire_required(h, MM_OFF_HEAP, 1, 1, 0));
  BAD(mm_acquire_due(h, MM_OFF_HEAP, 1, 1, 0, &n));
  BAD(mm_set_loan_recaller(h, spill_task, &unused, count_drop));
  BAD(mm_set_lending(h, MM_OFF_HEAP, 0));
  BAD(mm_mark_rerun(h, 1, 1));
  BAD(mm_check_step_aside(h, 1));
  BAD(mm_set_task_limit(h, MM_OFF_HEAP, 1, 1));
  BAD(mm_task_figures(h, MM_OFF_HEAP, 1, &stats));
  BAD(mm_note_spill(h, MM_OFF_HEAP, 1, "", 1));
  BAD(mm_note_failure(h, MM_OFF_HEAP, 1));
  BAD(mm_waiters(h, MM_OFF_HEAP, &text));
  BAD(mm_owner_new_with_spill(h, MM_OFF_HEAP, "", spill, &unused, count_drop, &out));
  BAD(mm_open_task(h, 1, 1));
  BAD(mm_retire_task(h, 1, &n, &text));
  BAD(mm_interrupt_task(h, 1));
  BAD(mm_counter(h, "waits", &n));
  BAD(mm_free(h));
}

static void is_no_consumer(mm_handle h, const char *cause) {
  BAD(mm_consumer_acquire(h, 1, MM_PARTIAL, 0, &n));
  BAD(mm_consumer_release(h, 1));
  BAD(mm_consumer_transfer(h, consumer, 1));
  BAD(mm_consumer_transfer(consumer, h, 1));
  BAD(mm_consumer_usage(h, &n));
  BAD(mm_consumer_peak(h, &n));
  BAD(mm_consumer_explain(h, &text));
  BAD(mm_page_new(h, 1, 0, &memory, &out));
  BAD(mm_page_new_kept(h, 1, 0, &memory, &out));
  BAD(mm_consumer_declare(h, MM_OUTLIVES_TASK));
  BAD(mm_consumer_keep(h, &out));
  BAD(mm_consumer_free(h));
}

static void is_no_page(mm_handle h, const char *cause) { BAD(mm_page_free(h)); }

static void is_no_store(mm_handle h, const char *cause) {
  BAD(mm_store_put(h, 9, 0, "x", 1));
  BAD(mm_store_put_object(h, MM_OFF_HEAP, 9, 0, &unused, 1, count_drop));
  BAD(mm_store_pin(h, 1, &data, &n, &out));
  BAD(mm_store_contains(h, 1));
  BAD(mm_store_remove(h, 1));
  BAD(mm_unroll_new(h, MM_OFF_HEAP, 9, 0, &out));
  BAD(mm_store_free(h));
}

static void is_no_pin(mm_handle h, const char *cause) { BAD(mm_pin_free(h)); }

static void is_no_unroll(mm_handle h, const char *cause) {
  BAD(mm_unroll_append(h, "x", 1));
  BAD(mm_unroll_reserve(h, 1));
  BAD(mm_unroll_finish(h));
  BAD(mm_unroll_finish_object(h, &unused, 1, count_drop));
  BAD(mm_unroll_appended(h, &data, &n));
  BAD(mm_unroll_free(h));
}

static void a_null_stale_forged_or_wrong_handle_is_an_error(void) {
  enum { KINDS = 6 };
  void (*const rejects[KINDS])(mm_handle, const char *) = {
      is_no_manager, is_no_consumer, is_no_page, is_no_store, is_no_pin, is_no_unroll};
  create_all();
  const mm_handle stale[KINDS] = {mm, consumer, page, store, pin, unroll};
  check_unchanged_and_free_all();
  create_all();
  const mm_handle live[KINDS] = {mm, consumer, page, store, pin, unroll};
  for (int kind = 0; kind < KINDS; kind++) {
    rejects[kind](0, "0 is never");
    rejects[kind](stale[kind], "stale");
    rejects[kind](UINT64_MAX, "never issued");
    for (int other = 0; other < KINDS; other++) {
      if (other != kind) rejects[kind](live[other], "wrong kind");
    }
    for (int bit = 0; bit < 64; bit++) rejects[kind](live[kind] ^ UINT64_C(1) << bit, "handle");
  }
  check_unchanged_and_free_all();
}

#define INVALID(call) FAILS(call, MM_INVALID_ARGUMENT, cause)

static void a_null_pointer_is_an_error(void) {
  const char *cause = "NULL";
  create_all();
  INVALID(mm_fail(NULL));
  INVALID(mm_new(NULL, 0, 1, &out));
  INVALID(mm_new("", 0, 1, NULL));
  INVALID(mm_set_evictor(mm, NULL, &unused, count_drop));
  INVALID(mm_set_task_spiller(mm, NULL, &unused, count_drop));
  INVALID(mm_set_loan_recaller(mm, NULL, &unused, count_drop));
  INVALID(mm_set_storage_lock(mm, NULL, unlock, &unused, count_drop));
  INVALID(mm_set_storage_lock(mm, lock, NULL, &unused, count_drop));
  INVALID(mm_acquire_execution(mm, MM_OFF_HEAP, 1, 1, 0, NULL));
  INVALID(mm_acquire_due(mm, MM_OFF_HEAP, 1, 1, 0, NULL));
  INVALID(mm_release_task(mm, 1, NULL));
  INVALID(mm_end_task(mm, 1, NULL, &text));
  INVALID(mm_end_task(mm, 1, &n, NULL));
  INVALID(mm_spill_task(mm, MM_OFF_HEAP, 1, 1, NULL));
  INVALID(mm_task_usage(mm, 1, NULL));
  INVALID(mm_task_share(mm, MM_OFF_HEAP, 1, NULL));
  INVALID(mm_task_consumer_usage(mm, MM_OFF_HEAP, 1, NULL));
  INVALID(mm_pool_info(mm, MM_OFF_HEAP, MM_STORAGE, NULL, &n));
  INVALID(mm_pool_info(mm, MM_OFF_HEAP, MM_STORAGE, &n, NULL));
  INVALID(mm_max_storage(mm, MM_OFF_HEAP, NULL));
  INVALID(mm_page_size(mm, NULL));
  INVALID(mm_metrics(mm, NULL));
  INVALID(mm_snapshot(mm, MM_TEXT, NULL));
  INVALID(mm_describe(mm, NULL));
  INVALID(mm_explain_task(mm, MM_OFF_HEAP, 1, NULL));
  INVALID(mm_explain_storage(mm, MM_OFF_HEAP, NULL));
  INVALID(mm_holders(mm, MM_OFF_HEAP, NULL));
  INVALID(mm_consumer_new(mm, MM_OFF_HEAP, 1, NULL, spill, &unused, count_drop, &out));
  INVALID(mm_consumer_new(mm, MM_OFF_HEAP, 1, "", spill, &unused, count_drop, NULL));
  INVALID(mm_owner_new(mm, MM_OFF_HEAP, NULL, &out));
  INVALID(mm_owner_new(mm, MM_OFF_HEAP, "", NULL));
  INVALID(mm_consumer_acquire(consumer, 1, MM_PARTIAL, 0, NULL));
  INVALID(mm_consumer_keep(consumer, NULL));
  INVALID(mm_consumer_usage(consumer, NULL));
  INVALID(mm_consumer_peak(consumer, NULL));
  INVALID(mm_consumer_explain(consumer, NULL));
  INVALID(mm_retire_task(mm, 1, NULL, &text));
  INVALID(mm_retire_task(mm, 1, &n, NULL));
  INVALID(mm_task_figures(mm, MM_OFF_HEAP, 1, NULL));
  INVALID(mm_note_spill(mm, MM_OFF_HEAP, 1, NULL, 1));
  INVALID(mm_waiters(mm, MM_OFF_HEAP, NULL));
  INVALID(mm_counter(mm, NULL, &n));
  INVALID(mm_counter(mm, "waits", NULL));
  INVALID(mm_owner_new_with_spill(mm, MM_OFF_HEAP, NULL, spill, &unused, count_drop, &out));
  INVALID(mm_page_new(consumer, 1, 0, NULL, &out));
  INVALID(mm_page_new(consumer, 1, 0, &memory, NULL));
  INVALID(mm_store_new(mm, see_block, &unused, count_drop, NULL));
  INVALID(mm_store_put(store, 9, 0, NULL, 1));
  INVALID(mm_store_pin(store, 1, NULL, &n, &out));
  INVALID(mm_store_pin(store, 1, &data, NULL, &out));
  INVALID(mm_store_pin(store, 1, &data, &n, NULL));
  INVALID(mm_unroll_new(store, MM_OFF_HEAP, 9, 0, NULL));
  INVALID(mm_unroll_append(unroll, NULL, 1));
  INVALID(mm_unroll_appended(unroll, NULL, &n));
  INVALID(mm_unroll_appended(unroll, &data, NULL));
  check_unchanged_and_free_all();
}

static void an_unknown_mode_pool_grant_trait_or_format_is_an_error(void) {
  const int32_t unknown[] = {-1, 4, 257, INT32_MIN, INT32_MAX};
  create_all();
  for (size_t i = 0; i < sizeof unknown / sizeof *unknown; i++) {
    const int32_t x = unknown[i];
    const char *cause = "mode";
    INVALID(mm_set_unmanaged(mm, x, 1));
    INVALID(mm_acquire_storage(mm, x, 1, 1));
    INVALID(mm_acquire_unroll(mm, x, 1, 1));
    INVALID(mm_release_storage(mm, x, 1));
    INVALID(mm_release_unroll(mm, x, 1));
    INVALID(mm_acquire_execution(mm, x, 1, 1, 0, &n));
    INVALID(mm_release_execution(mm, x, 1, 1));
    INVALID(mm_spill_task(mm, x, 1, 1, &n));
    INVALID(mm_task_share(mm, x, 1, &n));
    INVALID(mm_task_consumer_usage(mm, x, 1, &n));
    INVALID(mm_pool_info(mm, x, MM_STORAGE, &n, &figures.waits));
    INVALID(mm_max_storage(mm, x, &n));
    INVALID(mm_explain_task(mm, x, 1, &text));
    INVALID(mm_explain_storage(mm, x, &text));
    INVALID(mm_holders(mm, x, &text));
    INVALID(mm_consumer_new(mm, x, 1, "", spill, &unused, count_drop, &out));
    INVALID(mm_acquire_required(mm, x, 1, 1, 0));
    INVALID(mm_acquire_due(mm, x, 1, 1, 0, &n));
    INVALID(mm_set_lending(mm, x, 0));
    INVALID(mm_set_task_limit(mm, x, 1, 1));
    INVALID(mm_task_figures(mm, x, 1, &stats));
    INVALID(mm_note_spill(mm, x, 1, "", 1));
    INVALID(mm_note_failure(mm, x, 1));
    INVALID(mm_waiters(mm, x, &text));
    INVALID(mm_owner_new_with_spill(mm, x, "", spill, &unused, count_drop, &out));
    INVALID(mm_owner_new(mm, x, "", &out));
    INVALID(mm_store_put_object(store, x, 9, 0, &unused, 1, count_drop));
    INVALID(mm_unroll_new(store, x, 9, 0, &out));
    FAILS(mm_pool_info(mm, MM_OFF_HEAP, x, &n, &figures.waits), MM_INVALID_ARGUMENT, "pool");
    FAILS(mm_consumer_acquire(consumer, 1, x, 0, &n), MM_INVALID_ARGUMENT, "grant");
    FAILS(mm_consumer_declare(consumer, x), MM_INVALID_ARGUMENT, "trait");
    FAILS(mm_snapshot(mm, x, &text), MM_INVALID_ARGUMENT, "format");
  }
  check_unchanged_and_free_all();
}

static void a_negative_size_or_timeout_is_an_error(void) {
  const int64_t negative[] = {-2, INT64_MIN};
  create_all();
  for (size_t i = 0; i < sizeof negative / sizeof *negative; i++) {
    const int64_t x = negative[i];
    const char *cause = "bytes";
    INVALID(mm_new("", x, 1, &out));
    INVALID(mm_set_unmanaged(mm, MM_OFF_HEAP, x));
    INVALID(mm_acquire_storage(mm, MM_OFF_HEAP, 1, x));
    INVALID(mm_acquire_unroll(mm, MM_OFF_HEAP, 1, x));
    INVALID(mm_release_storage(mm, MM_OFF_HEAP, x));
    INVALID(mm_release_unroll(mm, MM_OFF_HEAP, x));
    INVALID(mm_acquire_execution(mm, MM_OFF_HEAP, 1, x, 0, &n));
    INVALID(mm_release_execution(mm, MM_OFF_HEAP, 1, x));
    INVALID(mm_spill_task(mm, MM_OFF_HEAP, 1, x, &n));
    INVALID(mm_consumer_acquire(consumer, x, MM_FORCE, 0, &n));
    INVALID(mm_consumer_release(consumer, x));
    INVALID(mm_consumer_transfer(consumer, consumer, x));
    INVALID(mm_page_new(consumer, x, 0, &memory, &out));
    INVALID(mm_store_put(store, 9, 0, "x", x));
    INVALID(mm_store_put_object(store, MM_OFF_HEAP, 9, 0, &unused, x, count_drop));
    INVALID(mm_unroll_append(unroll, "x", x));
    INVALID(mm_unroll_reserve(unroll, x));
    INVALID(mm_unroll_finish_object(unroll, &unused, x, count_drop));
    INVALID(mm_acquire_required(mm, MM_OFF_HEAP, 1, x, 0));
    INVALID(mm_acquire_due(mm, MM_OFF_HEAP, 1, x, 0, &n));
    INVALID(mm_set_task_limit(mm, MM_OFF_HEAP, 1, x));
    INVALID(mm_note_spill(mm, MM_OFF_HEAP, 1, "", x));
    cause = "timeout";
    INVALID(mm_acquire_execution(mm, MM_OFF_HEAP, 1, 1, x, &n));
    INVALID(mm_consumer_acquire(consumer, 1, MM_WHOLE, x, &n));
    INVALID(mm_acquire_required(mm, MM_OFF_HEAP, 1, 1, x));
    INVALID(mm_acquire_due(mm, MM_OFF_HEAP, 1, 1, x, &n));
    INVALID(mm_page_new(consumer, 1, x, &memory, &out));
  }
  check_unchanged_and_free_all();
}

static void text_that_is_not_utf8_is_an_error(void) {
  const char *cause = "UTF-8";
  create_all();
  INVALID(mm_consumer_new(mm, MM_OFF_HEAP, 1, "\xff", spill, &unused, count_drop, &out));
  INVALID(mm_owner_new(mm, MM_OFF_HEAP, "\xff", &out));
  check_unchanged_and_free_all();
}

int main(void) {
  RUN(a_null_stale_forged_or_wrong_handle_is_an_error);
  RUN(a_null_pointer_is_an_error);
  RUN(an_unknown_mode_pool_grant_trait_or_format_is_an_error);
  RUN(a_negative_size_or_timeout_is_an_error);
  RUN(text_that_is_not_utf8_is_an_error);
  return 0;
}
