// The native methods of NativeSorter.java.
#include <jni.h>

#include "sorter.hpp"

using external_sort::Sorter;

namespace {

Sorter &sorter_at(jlong address) { return *reinterpret_cast<Sorter *>(address); }

template <typename Call>
jlong or_throw(JNIEnv *env, Call call) {
  try {
    return call();
  } catch (const std::exception &failure) {
    env->ThrowNew(env->FindClass("java/lang/IllegalStateException"), failure.what());
    return 0;
  }
}

}  // namespace

extern "C" {

JNIEXPORT jlong JNICALL Java_NativeSorter_open(JNIEnv *env, jclass, jlong ledger, jlong task) {
  return or_throw(env, [&] { return reinterpret_cast<jlong>(Sorter::open(ledger, task)); });
}

JNIEXPORT void JNICALL Java_NativeSorter_add(JNIEnv *env, jclass, jlong sorter, jlongArray batch,
                                             jint count) {
  or_throw(env, [&] {
    std::vector<int64_t> keys(count);
    env->GetLongArrayRegion(batch, 0, count, keys.data());
    sorter_at(sorter).add(keys);
    return 0;
  });
}

JNIEXPORT jint JNICALL Java_NativeSorter_take(JNIEnv *env, jclass, jlong sorter, jlongArray batch) {
  return static_cast<jint>(or_throw(env, [&] {
    std::vector<int64_t> keys = sorter_at(sorter).take(env->GetArrayLength(batch));
    auto count = static_cast<jint>(keys.size());
    env->SetLongArrayRegion(batch, 0, count, keys.data());
    return count;
  }));
}

JNIEXPORT jlong JNICALL Java_NativeSorter_spills(JNIEnv *, jclass, jlong sorter,
                                                 jboolean for_others) {
  return sorter_at(sorter).spills(for_others);
}

JNIEXPORT void JNICALL Java_NativeSorter_close(JNIEnv *, jclass, jlong sorter) {
  sorter_at(sorter).close();
}
}
