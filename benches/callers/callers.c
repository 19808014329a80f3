#include "callers.h"

bool c_execution(mm_handle mm, const work *work) {
  for (uint64_t pass = 0; pass < work->passes; pass++) {
    for (size_t i = 0; i < work->count; i++) {
      int64_t bytes = work->sizes[i], granted;
      if (mm_acquire_execution(mm, MM_OFF_HEAP, work->task, bytes, -1, &granted) != MM_OK ||
          granted != bytes || mm_release_execution(mm, MM_OFF_HEAP, work->task, bytes) != MM_OK) {
        return false;
      }
    }
  }
  return true;
}

bool c_existing_consumer(mm_handle consumer, const work *work) {
  for (uint64_t pass = 0; pass < work->passes; pass++) {
    for (size_t i = 0; i < work->count; i++) {
      int64_t bytes = work->sizes[i], granted;
      if (mm_consumer_acquire(consumer, bytes, MM_PARTIAL, -1, &granted) != MM_OK ||
          granted != bytes || mm_consumer_release(consumer, bytes) != MM_OK) {
        return false;
      }
    }
  }
  return true;
}

bool c_consumer(mm_handle mm, const work *work) {
  mm_handle consumer;
  if (mm_consumer_new(mm, MM_OFF_HEAP, work->task, "operator", NULL, NULL, NULL, &consumer) !=
      MM_OK) {
    return false;
  }
  bool whole = c_existing_consumer(consumer, work);
  return mm_consumer_free(consumer) == MM_OK && whole;
}
