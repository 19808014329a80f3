/* What the C tests share. */
#ifndef FIXTURES_H
#define FIXTURES_H

#include "check.h"

/* 1000 bytes off-heap, of which 500 are protected for storage. */
static inline mm_handle small_manager(void) {
  mm_handle mm;
  OK(mm_new("spark.memory.offHeap.size 1000\nspark.storage.unrollMemoryThreshold 100", 0, 1, &mm));
  return mm;
}

static inline mm_handle consumer_holding(mm_handle mm, int64_t task, const char *name, int64_t bytes) {
  mm_handle consumer;
  int64_t granted;
  OK(mm_consumer_new(mm, MM_OFF_HEAP, task, name, NULL, NULL, NULL, &consumer));
  OK(mm_consumer_acquire(consumer, bytes, MM_WHOLE, 0, &granted));
  return consumer;
}

static inline int64_t used(mm_handle mm, mm_pool pool) {
  int64_t size, bytes;
  OK(mm_pool_info(mm, MM_OFF_HEAP, pool, &size, &bytes));
  return bytes;
}

/* The user_data of every callback below. */
typedef struct {
  mm_handle handle;
  int calls, drops;
  uint64_t subject;
  int64_t bytes;
} record;

static inline record *note_call(void *user_data, uint64_t subject, int64_t bytes) {
  record *seen = user_data;
  EQUAL(seen->drops, 0);
  seen->calls++;
  seen->subject = subject;
  seen->bytes = bytes;
  return seen;
}

static inline void count_drop(void *user_data) { ((record *)user_data)->drops++; }

static inline mm_status evict(void *user_data, mm_mode mode, uint64_t block, int64_t bytes) {
  return mm_release_storage(note_call(user_data, block, bytes)->handle, mode, bytes);
}

static inline mm_status spill(void *user_data, mm_handle self, mm_handle trigger, int64_t bytes) {
  note_call(user_data, trigger, bytes);
  return mm_consumer_release(self, bytes);
}

static inline mm_status spill_task(void *user_data, mm_mode mode, int64_t task, int64_t bytes) {
  return mm_release_execution(note_call(user_data, task, bytes)->handle, mode, task, bytes);
}

static inline mm_status see_block(void *user_data, uint64_t block, const void *data, int64_t bytes) {
  CHECK(data);
  note_call(user_data, block, bytes);
  return MM_OK;
}

static inline void lock(void *user_data) { ((record *)user_data)->calls++; }

static inline void unlock(void *user_data) { ((record *)user_data)->bytes++; }

#endif
