/* The native methods of dev.memledger.bench.FromC. Each makes one pass over the sizes. */
#include <jni.h>

#include "callers.h"

/* As an engine without memledger books memory. The thread is attached and the ids are at hand. */
static bool call_up(JNIEnv *env, jobject consumer, const work *work) {
  static __thread jmethodID acquire, release;
  if (!release) {
    jclass type = (*env)->GetObjectClass(env, consumer);
    acquire = (*env)->GetMethodID(env, type, "acquireMemory", "(J)J");
    release = acquire ? (*env)->GetMethodID(env, type, "freeMemory", "(J)V") : NULL;
    if (!release) {
      return false;
    }
  }
  for (size_t i = 0; i < work->count; i++) {
    jvalue bytes = {.j = work->sizes[i]};
    jlong granted = (*env)->CallLongMethodA(env, consumer, acquire, &bytes);
    if ((*env)->ExceptionCheck(env) || granted != bytes.j) {
      return false;
    }
    (*env)->CallVoidMethodA(env, consumer, release, &bytes);
    if ((*env)->ExceptionCheck(env)) {
      return false;
    }
  }
  return true;
}

/* Books with `spark_consumer` if there is one, else with `ledger_consumer`. */
static jboolean pass(JNIEnv *env, jobject spark_consumer, jlong ledger_consumer, jlongArray array) {
  jlong *sizes = (*env)->GetLongArrayElements(env, array, NULL);
  if (!sizes) {
    return JNI_FALSE;
  }
  work once = {.sizes = sizes, .count = (size_t)(*env)->GetArrayLength(env, array), .passes = 1};
  bool whole = spark_consumer ? call_up(env, spark_consumer, &once)
                              : c_existing_consumer((mm_handle)ledger_consumer, &once);
  (*env)->ReleaseLongArrayElements(env, array, sizes, JNI_ABORT);
  return whole;
}

JNIEXPORT jboolean JNICALL Java_dev_memledger_bench_FromC_cycleThroughJni(JNIEnv *env, jclass type,
                                                                          jobject consumer,
                                                                          jlongArray sizes) {
  (void)type;
  return pass(env, consumer, 0, sizes);
}

JNIEXPORT jboolean JNICALL Java_dev_memledger_bench_FromC_cycleInLedger(JNIEnv *env, jclass type,
                                                                        jlong consumer,
                                                                        jlongArray sizes) {
  (void)type;
  return pass(env, NULL, consumer, sizes);
}
