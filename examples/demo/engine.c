/* A native engine: its tasks run on plain C threads, on the ledger that Java created. */
#include <inttypes.h>
#include <jni.h>
#include <memledger.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define MIB (INT64_C(1) << 20)

struct task {
  mm_handle ledger;
  int64_t id, wanted;
};

static void check(mm_status status) {
  if (status != MM_OK) {
    fprintf(stderr, "%s\n", mm_last_error());
    exit(EXIT_FAILURE);
  }
}

static void *run(void *argument) {
  const struct task *task = argument;
  int64_t granted;
  check(mm_acquire_execution(task->ledger, MM_OFF_HEAP, task->id, task->wanted,
                             /* timeout_ms */ -1, &granted));
  printf("C: task %" PRId64 " asked for %" PRId64 " MiB and got %" PRId64 " MiB\n", task->id,
         task->wanted / MIB, granted / MIB);
  return NULL;
}

static pthread_t start(struct task *task) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, run, task) != 0) abort();
  return thread;
}

JNIEXPORT void JNICALL Java_Demo_runTasks(JNIEnv *env, jclass demo, jlong ledger) {
  (void)env, (void)demo;
  struct task first = {ledger, 1, 48 * MIB}, second = {ledger, 2, 48 * MIB};

  /* Alone, a task may take all but the cache's protected region. Java's blocks make room. */
  pthread_join(start(&first), NULL);

  /* The second task waits until the first gives some back, then gets its fair share. */
  pthread_t waiting = start(&second);
  mm_figures figures;
  do check(mm_metrics(ledger, &figures));
  while (figures.waits == 0);
  puts("C: task 2 waits, and task 1 releases 16 MiB");
  check(mm_release_execution(ledger, MM_OFF_HEAP, first.id, 16 * MIB));
  pthread_join(waiting, NULL);
  fflush(stdout);
}
