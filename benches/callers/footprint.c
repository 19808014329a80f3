/* Prints, as rows of results, the heap that idle tasks and consumers take, and what their end
 * leaves behind. It asks the C library's allocator, so padding and the handle table count.
 * The leases are in a static table of fixed size, which does not. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "memledger.h"

enum { IDLE = 10000, HELD = 4096, LIMIT = 1000 };

static mm_handle consumers[IDLE];

static void check(mm_status status) {
  if (status != MM_OK) {
    fprintf(stderr, "footprint: %s\n", mm_last_error());
    exit(EXIT_FAILURE);
  }
}

static double heap_each(void) {
  struct mallinfo2 heap = mallinfo2();
  return (double)(heap.uordblks + heap.hblkhd) / IDLE;
}

static void print(const char *name, const char *peer, double theirs, double ours, int goal) {
  printf("Scale\t%s\t1\t%s\t%.2f\t%.2f\tbytes\t%d\n", name, peer, theirs, ours, goal);
}

int main(void) {
  mm_handle mm;
  int64_t bytes;
  check(mm_new("spark.memory.offHeap.size 64g", 0, 16, &mm));

  double empty = heap_each();
  for (int task = 0; task < IDLE; task++) {
    check(mm_acquire_execution(mm, MM_OFF_HEAP, task, HELD, 0, &bytes));
  }
  double with_tasks = heap_each();
  for (int task = 0; task < IDLE; task++) {
    check(mm_consumer_new(mm, MM_OFF_HEAP, task, "operator", NULL, NULL, NULL, &consumers[task]));
    check(mm_consumer_acquire(consumers[task], HELD, MM_WHOLE, 0, &bytes));
  }
  double with_consumers = heap_each();
  for (int task = 0; task < IDLE; task++) {
    check(mm_consumer_free(consumers[task]));
    check(mm_release_task(mm, task, &bytes));
    check(bytes == HELD ? MM_OK : mm_fail("a task did not hold its bytes"));
  }
  double ended = heap_each();

  print("memory of an idle task", "the limit", LIMIT, with_tasks - empty, 1);
  print("memory of an idle consumer", "the limit", LIMIT, with_consumers - with_tasks, 1);
  print("memory left when both have ended", "itself, before", with_consumers - empty, ended - empty, 1);
  check(mm_free(mm));
  return EXIT_SUCCESS;
}
