#include "callers.h"
#include "memledger.hpp"

using memledger::Mode;

namespace {

template <class Cycle> bool repeat(const work &work, Cycle cycle) {
  for (uint64_t pass = 0; pass < work.passes; pass++) {
    for (size_t i = 0; i < work.count; i++) {
      if (!cycle(work.sizes[i])) return false;
    }
  }
  return true;
}

} // namespace

bool cpp_execution(mm_handle mm, const work *work) {
  const memledger::ManagerRef manager(mm);
  return repeat(*work, [&](int64_t bytes) {
    return manager.acquire_execution(Mode::off_heap, work->task, bytes) == bytes &&
           manager.release_execution(Mode::off_heap, work->task, bytes);
  });
}

bool cpp_consumer(mm_handle mm, const work *work) {
  const memledger::Consumer consumer(memledger::ManagerRef(mm), Mode::off_heap, work->task,
                                     "operator");
  return repeat(*work, [&](int64_t bytes) {
    return consumer.acquire(bytes, memledger::Grant::partial) == bytes && consumer.release(bytes);
  });
}
