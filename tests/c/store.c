/* The block store and unrolling. */
#include "fixtures.h"

static const char rows[1000] = "the first row";

static void the_least_recently_used_block_goes_first(void) {
  record seen = {0};
  mm_handle mm = small_manager(), store, pin;
  const void *data;
  int64_t bytes;
  OK(mm_store_new(mm, see_block, &seen, NULL, &store));
  OK(mm_store_put(store, 1, 0, rows, 500));
  OK(mm_store_put(store, 2, 0, rows, 400));
  OK(mm_store_pin(store, 1, &data, &bytes, &pin));
  OK(mm_pin_free(pin));
  OK(mm_store_put(store, 3, 0, rows, 300));
  EQUAL(seen.subject, 2);
  EQUAL(seen.bytes, 400);
  OK(mm_store_contains(store, 1));
  FAILS(mm_store_pin(store, 2, &data, &bytes, &pin), MM_REFUSED, "block 2");
  OK(mm_store_remove(store, 1));
  EQUAL(mm_store_remove(store, 1), MM_REFUSED);
  EQUAL(used(mm, MM_STORAGE), 300);
  OK(mm_store_free(store));
  OK(mm_free(mm));
}

static void a_pinned_block_outlives_its_store_and_its_manager(void) {
  mm_handle mm = small_manager(), store, pin;
  const void *data;
  int64_t bytes;
  OK(mm_store_new(mm, NULL, NULL, NULL, &store));
  OK(mm_store_put(store, 1, 0, rows, 600));
  OK(mm_store_pin(store, 1, &data, &bytes, &pin));
  EQUAL(mm_store_put(store, 2, 0, rows, 600), MM_REFUSED);
  OK(mm_store_free(store));
  EQUAL(used(mm, MM_STORAGE), 600);
  OK(mm_free(mm));
  EQUAL(bytes, 600);
  CHECK(data != rows && memcmp(data, rows, 600) == 0);
  OK(mm_pin_free(pin));
}

static void an_unrolled_block_is_booked_at_its_exact_size(void) {
  record object = {0};
  mm_handle mm = small_manager(), store, unroll;
  OK(mm_store_new(mm, NULL, NULL, NULL, &store));
  OK(mm_unroll_new(store, MM_OFF_HEAP, 1, 0, &unroll));
  OK(mm_unroll_append(unroll, rows, 150));
  OK(mm_unroll_append(unroll, rows, 50));
  OK(mm_unroll_finish(unroll));
  OK(mm_unroll_free(unroll));
  EQUAL(used(mm, MM_STORAGE), 200);

  OK(mm_unroll_new(store, MM_OFF_HEAP, 2, 0, &unroll));
  OK(mm_unroll_reserve(unroll, 300));
  OK(mm_unroll_finish_object(unroll, &object, 310, count_drop));
  OK(mm_unroll_free(unroll));
  EQUAL(used(mm, MM_STORAGE), 510);
  EQUAL(object.drops, 0);
  OK(mm_store_free(store));
  EQUAL(object.drops, 1);
  OK(mm_free(mm));
}

static void a_refused_unroll_gives_its_bytes_back_and_books_nothing(void) {
  mm_handle mm = small_manager(), store, unroll;
  const void *data;
  int64_t bytes;
  OK(mm_store_new(mm, NULL, NULL, NULL, &store));
  OK(mm_unroll_new(store, MM_OFF_HEAP, 1, 0, &unroll));
  OK(mm_unroll_append(unroll, rows, 200));
  EQUAL(mm_unroll_append(unroll, rows, 1000), MM_REFUSED);
  EQUAL(used(mm, MM_STORAGE), 0);
  OK(mm_unroll_appended(unroll, &data, &bytes));
  EQUAL(bytes, 200);
  EQUAL(memcmp(data, rows, 200), 0);
  EQUAL(mm_unroll_finish(unroll), MM_CLOSED);
  OK(mm_unroll_free(unroll));
  OK(mm_store_free(store));
  OK(mm_free(mm));
}

int main(void) {
  RUN(the_least_recently_used_block_goes_first);
  RUN(a_pinned_block_outlives_its_store_and_its_manager);
  RUN(an_unrolled_block_is_booked_at_its_exact_size);
  RUN(a_refused_unroll_gives_its_bytes_back_and_books_nothing);
  return 0;
}
