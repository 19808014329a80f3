// The manager: pools, tasks, the host's callbacks and readings.

#ifndef MEMLEDGER_MANAGER_HPP
#define MEMLEDGER_MANAGER_HPP

#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <utility>

#include "types.hpp"

namespace memledger {

struct PoolInfo {
  int64_t size;
  int64_t used;
};

struct TaskReport {
  int64_t freed;
  std::string text;
};

/// mm_task_stats, with its own copy of the limit's name.
struct TaskFigures : mm_task_stats {
  std::string limit;
};

/// A manager that someone else owns, such as a JVM. It is as cheap to copy as its handle.
class ManagerRef : public detail::Ref {
public:
  using Ref::Ref;

  /// `evict(ManagerRef, Mode, uint64_t block, int64_t bytes)` may run on several threads at once.
  template <class Evict> void set_evictor(Evict evict) const {
    detail::install(
        [self = *this, evict = std::move(evict)](mm_mode mode, uint64_t block, int64_t bytes) mutable {
          evict(self, Mode{mode}, block, bytes);
        },
        [&](auto... callback) { return mm_set_evictor(handle_, callback...); });
  }

  /// `spill(ManagerRef, Mode, int64_t task, int64_t bytes)` may run on several threads at once.
  template <class Spill> void set_task_spiller(Spill spill) const {
    install_task_spill(mm_set_task_spiller, std::move(spill));
  }

  /// `recall` is called as a task spiller is, but on the thread of another task's request, to
  /// release direct bytes that `task` has borrowed. It may free nothing.
  template <class Recall> void set_loan_recaller(Recall recall) const {
    install_task_spill(mm_set_loan_recaller, std::move(recall));
  }

  /// `lock` is re-entrant, as std::recursive_mutex is, and must not throw.
  template <class Lock> void set_storage_lock(std::shared_ptr<Lock> lock) const {
    using Shared = std::shared_ptr<Lock>;
    if (!lock) throw Error(MM_INVALID_ARGUMENT, "lock is a null pointer");
    auto owned = std::make_unique<Shared>(std::move(lock));
    detail::check(detail::hand_over(owned, [&](auto... data) {
      return mm_set_storage_lock(
          handle_, [](void *p) noexcept { (*static_cast<Shared *>(p))->lock(); },
          [](void *p) noexcept { (*static_cast<Shared *>(p))->unlock(); }, data...);
    }));
  }

  void set_unmanaged(Mode mode, int64_t bytes) const {
    detail::check(mm_set_unmanaged(handle_, detail::c(mode), bytes));
  }

  /// Under elastic sharing lending is on at first. Required grants are not affected.
  void set_lending(Mode mode, bool lends) const {
    detail::check(mm_set_lending(handle_, detail::c(mode), lends));
  }

  /// False if there is no room; explain_storage says why.
  [[nodiscard]] bool acquire_storage(Mode mode, uint64_t block, int64_t bytes) const {
    return detail::answer(mm_acquire_storage(handle_, detail::c(mode), block, bytes), MM_REFUSED);
  }
  [[nodiscard]] bool acquire_unroll(Mode mode, uint64_t block, int64_t bytes) const {
    return detail::answer(mm_acquire_unroll(handle_, detail::c(mode), block, bytes), MM_REFUSED);
  }

  /// The bytes granted, which may be fewer; explain_task says why.
  [[nodiscard]] int64_t acquire_execution(Mode mode, int64_t task, int64_t bytes,
                                          Timeout timeout = {}) const {
    return detail::get<int64_t>(mm_acquire_execution, handle_, detail::c(mode), task, bytes,
                                detail::c(timeout));
  }

  /// All of it, for a task that fails without it. Throws Refused, TimedOut or StepAside.
  void acquire_required(Mode mode, int64_t task, int64_t bytes, Timeout timeout = {}) const {
    detail::check(mm_acquire_required(handle_, detail::c(mode), task, bytes, detail::c(timeout)));
  }

  /// What Spark would have granted, which may be fewer, for an operator that may not survive a
  /// short grant. After the timeout it takes what there is. Throws Cancelled or StepAside.
  [[nodiscard]] int64_t acquire_due(Mode mode, int64_t task, int64_t bytes,
                                    Timeout timeout = {}) const {
    return detail::get<int64_t>(mm_acquire_due, handle_, detail::c(mode), task, bytes,
                                detail::c(timeout));
  }

  /// Each release answers false if less was held.
  bool release_storage(Mode mode, int64_t bytes) const {
    return detail::answer(mm_release_storage(handle_, detail::c(mode), bytes), MM_OVER_RELEASED);
  }
  bool release_unroll(Mode mode, int64_t bytes) const {
    return detail::answer(mm_release_unroll(handle_, detail::c(mode), bytes), MM_OVER_RELEASED);
  }
  bool release_execution(Mode mode, int64_t task, int64_t bytes) const {
    return detail::answer(mm_release_execution(handle_, detail::c(mode), task, bytes),
                          MM_OVER_RELEASED);
  }

  /// For destructors. Any failure is false, such as a manager that has gone.
  bool release_storage(Mode mode, int64_t bytes, std::nothrow_t) const noexcept {
    return mm_release_storage(handle_, detail::c(mode), bytes) == MM_OK;
  }
  bool release_unroll(Mode mode, int64_t bytes, std::nothrow_t) const noexcept {
    return mm_release_unroll(handle_, detail::c(mode), bytes) == MM_OK;
  }
  bool release_execution(Mode mode, int64_t task, int64_t bytes, std::nothrow_t) const noexcept {
    return mm_release_execution(handle_, detail::c(mode), task, bytes) == MM_OK;
  }

  void release_all_storage() const { detail::check(mm_release_all_storage(handle_)); }

  /// A task that is not `restartable` is refused instead of being told to step aside.
  void open_task(int64_t task, bool restartable) const {
    detail::check(mm_open_task(handle_, task, restartable));
  }
  /// `task` is open, has asked for nothing yet, and runs again the work of `earlier`.
  void mark_rerun(int64_t task, int64_t earlier) const {
    detail::check(mm_mark_rerun(handle_, task, earlier));
  }
  /// Throws StepAside, once, if the task was told to step aside while none of its requests waited.
  void check_step_aside(int64_t task) const { detail::check(mm_check_step_aside(handle_, task)); }
  void label_task(int64_t task, int32_t stage, int32_t partition, int32_t partitions,
                  const std::string &description = "") const {
    detail::check(mm_label_task(handle_, task, stage, partition, partitions, detail::c(description)));
  }
  /// Without a value, the task has no limit of its own.
  void set_task_limit(Mode mode, int64_t task, std::optional<int64_t> bytes) const {
    detail::check(mm_set_task_limit(handle_, detail::c(mode), task, bytes.value_or(-1)));
  }
  int64_t release_task(int64_t task) const {
    return detail::get<int64_t>(mm_release_task, handle_, task);
  }
  TaskReport end_task(int64_t task) const {
    TaskReport report{};
    report.text = detail::text(mm_end_task, handle_, task, &report.freed);
    return report;
  }
  TaskReport retire_task(int64_t task) const {
    TaskReport report{};
    report.text = detail::text(mm_retire_task, handle_, task, &report.freed);
    return report;
  }
  void interrupt_task(int64_t task) const { detail::check(mm_interrupt_task(handle_, task)); }
  void cancel_task(int64_t task) const { detail::check(mm_cancel_task(handle_, task)); }
  int64_t spill_task(Mode mode, int64_t task, int64_t bytes) const {
    return detail::get<int64_t>(mm_spill_task, handle_, detail::c(mode), task, bytes);
  }
  void note_spill(Mode mode, int64_t task, const std::string &name, int64_t bytes) const {
    detail::check(mm_note_spill(handle_, detail::c(mode), task, detail::c(name), bytes));
  }
  void note_failure(Mode mode, int64_t task) const {
    detail::check(mm_note_failure(handle_, detail::c(mode), task));
  }

  TaskFigures task_figures(Mode mode, int64_t task) const {
    auto stats = detail::get<mm_task_stats>(mm_task_figures, handle_, detail::c(mode), task);
    const char *const limit = std::exchange(stats.limit, "");
    return {stats, limit};
  }
  int64_t task_usage(int64_t task) const {
    return detail::get<int64_t>(mm_task_usage, handle_, task);
  }
  int64_t task_consumer_usage(Mode mode, int64_t task) const {
    return detail::get<int64_t>(mm_task_consumer_usage, handle_, detail::c(mode), task);
  }
  int64_t task_share(Mode mode, int64_t task) const {
    return detail::get<int64_t>(mm_task_share, handle_, detail::c(mode), task);
  }
  PoolInfo pool_info(Mode mode, Pool pool) const {
    PoolInfo info{};
    detail::check(mm_pool_info(handle_, detail::c(mode), detail::c(pool), &info.size, &info.used));
    return info;
  }
  int64_t max_storage(Mode mode) const {
    return detail::get<int64_t>(mm_max_storage, handle_, detail::c(mode));
  }
  int64_t page_size() const { return detail::get<int64_t>(mm_page_size, handle_); }
  mm_figures metrics() const { return detail::get<mm_figures>(mm_metrics, handle_); }
  int64_t counter(const std::string &name) const {
    return detail::get<int64_t>(mm_counter, handle_, detail::c(name));
  }
  int64_t process_figure(const std::string &name) const {
    return detail::get<int64_t>(mm_process_figure, handle_, detail::c(name));
  }

  std::string snapshot(Format format = Format::text) const {
    return detail::text(mm_snapshot, handle_, detail::c(format));
  }
  /// The recording so far: a page, a Chrome trace in JSON, or the findings as text.
  std::string report(Format format, const std::string &title) const {
    return detail::text(mm_report, handle_, detail::c(format), detail::c(title));
  }
  std::string describe() const { return detail::text(mm_describe, handle_); }
  std::string explain_task(Mode mode, int64_t task) const {
    return detail::text(mm_explain_task, handle_, detail::c(mode), task);
  }
  std::string explain_storage(Mode mode) const {
    return detail::text(mm_explain_storage, handle_, detail::c(mode));
  }
  std::string waiters(Mode mode) const { return detail::text(mm_waiters, handle_, detail::c(mode)); }
  std::string holders(Mode mode) const { return detail::text(mm_holders, handle_, detail::c(mode)); }

private:
  template <class Set, class Spill> void install_task_spill(Set set, Spill spill) const {
    detail::install(
        [self = *this, spill = std::move(spill)](mm_mode mode, int64_t task, int64_t bytes) mutable {
          spill(self, Mode{mode}, task, bytes);
        },
        [&](auto... callback) { return set(handle_, callback...); });
  }
};

/// Its destructor waits for its callbacks, as mm_free_and_wait does.
class Manager : public detail::Owned<ManagerRef, mm_free_and_wait> {
public:
  Manager() = default;

  /// `conf` is in the syntax of spark-defaults.conf. With no `heap_bytes` all memory is off-heap.
  explicit Manager(const std::string &conf, int64_t heap_bytes = 0, int32_t cores = 0)
      : Owned(detail::get<mm_handle>(mm_new, detail::c(conf), heap_bytes, cores)) {}
};

} // namespace memledger

#endif // MEMLEDGER_MANAGER_HPP
