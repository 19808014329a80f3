/* The loops that the benchmarks time, compiled as a user's C or C++ would be. */
#ifndef MEMLEDGER_BENCH_CALLERS_H
#define MEMLEDGER_BENCH_CALLERS_H

#include <stdbool.h>
#include <stddef.h>

#include "memledger.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One thread's work: acquire and release each size in turn, `passes` times over. */
typedef struct work {
  int64_t task;
  const int64_t *sizes;
  size_t count;
  uint64_t passes;
} work;

/* Each of these returns whether every grant was whole. */
bool c_execution(mm_handle mm, const work *work);
bool c_consumer(mm_handle mm, const work *work);
bool c_existing_consumer(mm_handle consumer, const work *work);
bool cpp_execution(mm_handle mm, const work *work);
bool cpp_consumer(mm_handle mm, const work *work);

#ifdef __cplusplus
}
#endif

#endif
