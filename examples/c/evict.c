/* A cache fills the pool; then a task asks for memory, and the cache gives some up. */
#include <inttypes.h>
#include <memledger.h>
#include <stdio.h>
#include <stdlib.h>

#define MIB (INT64_C(1) << 20)

typedef struct {
  mm_handle mm;
  int64_t evicted;
} cache;

static void check(mm_status status) {
  if (status != MM_OK) {
    fprintf(stderr, "%s\n", mm_last_error());
    exit(1);
  }
}

static mm_status evict(void *user_data, mm_mode mode, uint64_t block, int64_t bytes) {
  cache *self = user_data;
  (void)block;
  self->evicted += bytes; /* A real cache frees its buffers here. */
  return mm_release_storage(self->mm, mode, bytes);
}

int main(void) {
  const char *conf = "spark.memory.offHeap.enabled true\n"
                     "spark.memory.offHeap.size 64m\n";
  const int64_t task = 1;
  cache blocks = {0, 0};
  int64_t granted;

  check(mm_new(conf, /* heap_bytes */ 0, /* cores */ 4, &blocks.mm));
  check(mm_set_evictor(blocks.mm, evict, &blocks, NULL));
  check(mm_acquire_storage(blocks.mm, MM_OFF_HEAP, /* block */ 1, 64 * MIB));
  check(mm_acquire_execution(blocks.mm, MM_OFF_HEAP, task, 16 * MIB, /* ms */ 1000, &granted));
  printf("granted %" PRId64 " MiB, evicted %" PRId64 " MiB\n", granted / MIB, blocks.evicted / MIB);

  check(mm_release_execution(blocks.mm, MM_OFF_HEAP, task, granted));
  check(mm_free(blocks.mm));
  return 0;
}
