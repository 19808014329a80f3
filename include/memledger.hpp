// memledger for C++17: move-only owners of the handles of memledger.h, and lambdas as callbacks.
//
// Each method is the C function of like name, and memledger.h has its rules. A status that is not
// an answer is thrown as an Error. An exception that leaves a callback never crosses the C ABI: it
// fails the request, and a caller that uses this header gets the same exception.

#ifndef MEMLEDGER_HPP
#define MEMLEDGER_HPP

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "memledger.h"

namespace memledger {

enum class Mode : mm_mode { on_heap = MM_ON_HEAP, off_heap = MM_OFF_HEAP };
enum class Pool : mm_pool { storage = MM_STORAGE, execution = MM_EXECUTION };
enum class Grant : mm_grant { partial = MM_PARTIAL, whole = MM_WHOLE, force = MM_FORCE };
enum class Format : mm_format { text = MM_TEXT, json = MM_JSON };

/// How long a request may wait for other tasks. Without a value, as long as Spark would.
using Timeout = std::optional<std::chrono::milliseconds>;

struct PoolInfo {
  int64_t size;
  int64_t used;
};

struct TaskReport {
  int64_t freed;
  std::string text;
};

/// Bytes that belong to the library.
struct Bytes {
  const void *data;
  int64_t size;
};

/// A failed call: its status, and mm_last_error as what().
class Error : public std::runtime_error {
public:
  Error(mm_status status, const std::string &text) : std::runtime_error(text), status_(status) {}
  mm_status status() const noexcept { return status_; }

private:
  mm_status status_;
};

/// MM_REFUSED. what() names the limit and the largest holders.
struct Refused : Error {
  using Error::Error;
};

/// MM_TIMED_OUT. what() names the limit and the largest holders.
struct TimedOut : Error {
  using Error::Error;
};

/// MM_CANCELLED.
struct Cancelled : Error {
  using Error::Error;
};

namespace detail {

/// The last exception that left a callback on this thread, and the words that the ledger got for it.
struct Thrown {
  std::exception_ptr exception;
  std::string text;
};
inline thread_local Thrown thrown;

[[noreturn, gnu::cold, gnu::noinline]] inline void raise(mm_status status) {
  const std::string text = mm_last_error();
  const Thrown last = std::exchange(thrown, {});
  // One that failed a C or Java caller's request is still here, and is not this failure's cause.
  if (status == MM_CALLBACK_FAILED && last.exception && text.find(last.text) != text.npos) {
    std::rethrow_exception(last.exception);
  }
  switch (status) {
  case MM_REFUSED: throw Refused(status, text);
  case MM_TIMED_OUT: throw TimedOut(status, text);
  case MM_CANCELLED: throw Cancelled(status, text);
  default: throw Error(status, text);
  }
}

inline void check(mm_status status) {
  if (status != MM_OK) raise(status);
}

/// True for MM_OK and false for `no`.
inline bool answer(mm_status status, mm_status no) {
  if (status != MM_OK && status != no) raise(status);
  return status == MM_OK;
}

/// Calls a C function whose last parameter is its result.
template <class T, class Function, class... Arguments>
T get(Function function, Arguments... arguments) {
  T result;
  check(function(arguments..., &result));
  return result;
}

template <class Function, class... Arguments>
std::string text(Function function, Arguments... arguments) {
  return get<const char *>(function, arguments...);
}

inline mm_status keep_current_exception(const char *what) noexcept {
  const std::exception_ptr exception = std::current_exception();
  mm_fail(what);
  try {
    thrown = {exception, mm_last_error()};
  } catch (const std::bad_alloc &) {
    thrown = {exception, {}};
  }
  return MM_CALLBACK_FAILED;
}

template <class Callback, class... Arguments>
mm_status call(void *callback, Arguments... arguments) noexcept {
  try {
    (*static_cast<Callback *>(callback))(arguments...);
    return MM_OK;
  } catch (const std::exception &error) {
    return keep_current_exception(error.what());
  } catch (...) {
    return keep_current_exception("a C++ exception that is no std::exception");
  }
}

template <class T> void destroy(void *object) noexcept { delete static_cast<T *>(object); }

/// Gives `object` to the library, which owns it only if `give` answers MM_OK.
template <class T, class Give> mm_status hand_over(std::unique_ptr<T> &object, Give give) {
  const mm_status status = give(object.get(), destroy<T>);
  if (status == MM_OK) static_cast<void>(object.release());
  return status;
}

/// Calls `give(trampoline, user_data, drop)` for a callback that takes C's arguments.
template <class Callback, class Give> void install(Callback callback, Give give) {
  auto owned = std::make_unique<Callback>(std::move(callback));
  const auto trampoline = [](void *data, auto... arguments) -> mm_status {
    return call<Callback>(data, arguments...);
  };
  check(hand_over(owned, [&](void *data, mm_drop_fn drop) { return give(trampoline, data, drop); }));
}

template <class Enum> constexpr int32_t c(Enum value) { return static_cast<int32_t>(value); }

constexpr int64_t c(Timeout timeout) { return timeout ? std::max<int64_t>(timeout->count(), 0) : -1; }

inline const char *c(const std::string &text) {
  if (text.find('\0') != text.npos) throw Error(MM_INVALID_ARGUMENT, "a text contains a NUL byte");
  return text.c_str();
}

/// A handle that is someone else's to free.
class Ref {
public:
  explicit Ref(mm_handle handle = 0) noexcept : handle_(handle) {}
  mm_handle handle() const noexcept { return handle_; }
  explicit operator bool() const noexcept { return handle_ != 0; }

protected:
  mm_handle handle_;
};

/// The one owner of a handle. It is empty after a move, and calls on it then throw.
template <class View, mm_status (*Free)(mm_handle)> class Owned : public View {
public:
  Owned() noexcept = default;
  Owned(Owned &&other) noexcept : View(other.detach()) {}
  Owned &operator=(Owned &&other) noexcept {
    const Owned old(std::exchange(this->handle_, other.detach()));
    return *this;
  }
  ~Owned() { reset(); }

  /// Frees the handle now.
  void reset() noexcept {
    if (*this) Free(detach());
  }

  /// Gives the handle up without freeing it.
  [[nodiscard]] mm_handle detach() noexcept { return std::exchange(this->handle_, 0); }

protected:
  explicit Owned(mm_handle handle) noexcept : View(handle) {}
};

} // namespace detail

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
    detail::install(
        [self = *this, spill = std::move(spill)](mm_mode mode, int64_t task, int64_t bytes) mutable {
          spill(self, Mode{mode}, task, bytes);
        },
        [&](auto... callback) { return mm_set_task_spiller(handle_, callback...); });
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
  void release_all_storage() const { detail::check(mm_release_all_storage(handle_)); }

  int64_t release_task(int64_t task) const {
    return detail::get<int64_t>(mm_release_task, handle_, task);
  }
  TaskReport end_task(int64_t task) const {
    TaskReport report{};
    report.text = detail::text(mm_end_task, handle_, task, &report.freed);
    return report;
  }
  void cancel_task(int64_t task) const { detail::check(mm_cancel_task(handle_, task)); }
  int64_t spill_task(Mode mode, int64_t task, int64_t bytes) const {
    return detail::get<int64_t>(mm_spill_task, handle_, detail::c(mode), task, bytes);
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

  std::string snapshot(Format format = Format::text) const {
    return detail::text(mm_snapshot, handle_, detail::c(format));
  }
  std::string describe() const { return detail::text(mm_describe, handle_); }
  std::string explain_task(Mode mode, int64_t task) const {
    return detail::text(mm_explain_task, handle_, detail::c(mode), task);
  }
  std::string explain_storage(Mode mode) const {
    return detail::text(mm_explain_storage, handle_, detail::c(mode));
  }
  std::string holders(Mode mode) const { return detail::text(mm_holders, handle_, detail::c(mode)); }
};

class Manager : public detail::Owned<ManagerRef, mm_free> {
public:
  Manager() = default;

  /// `conf` is in the syntax of spark-defaults.conf. With no `heap_bytes` all memory is off-heap.
  explicit Manager(const std::string &conf, int64_t heap_bytes = 0, int32_t cores = 0)
      : Owned(detail::get<mm_handle>(mm_new, detail::c(conf), heap_bytes, cores)) {}
};

/// Off-heap memory. Its task's end, or its consumer's destruction, frees it too.
class Page : public detail::Owned<detail::Ref, mm_page_free> {
public:
  Page() = default;
  void *data() const noexcept { return *this ? data_ : nullptr; }
  int64_t size() const noexcept { return *this ? size_ : 0; }

private:
  friend class ConsumerRef;
  void *data_ = nullptr;
  int64_t size_ = 0;
};

/// A consumer that someone else owns, as a spill callback sees it.
class ConsumerRef : public detail::Ref {
public:
  using Ref::Ref;

  /// The bytes granted. Throws Refused if a whole request cannot be met.
  int64_t acquire(int64_t bytes, Grant grant, Timeout timeout = {}) const {
    return detail::get<int64_t>(mm_consumer_acquire, handle_, bytes, detail::c(grant),
                                detail::c(timeout));
  }

  /// All of it without waiting for other tasks, or false; explain says why.
  [[nodiscard]] bool try_acquire(int64_t bytes) const {
    int64_t granted;
    const mm_status status = mm_consumer_acquire(handle_, bytes, MM_WHOLE, 0, &granted);
    return status != MM_TIMED_OUT && detail::answer(status, MM_REFUSED);
  }

  /// False if less was held.
  bool release(int64_t bytes) const {
    return detail::answer(mm_consumer_release(handle_, bytes), MM_OVER_RELEASED);
  }

  void transfer(ConsumerRef to, int64_t bytes) const {
    detail::check(mm_consumer_transfer(handle_, to.handle_, bytes));
  }

  /// Throws Refused if the bytes cannot be booked.
  [[nodiscard]] Page allocate_page(int64_t bytes, Timeout timeout = {}) const {
    Page page;
    detail::check(mm_page_new(handle_, bytes, detail::c(timeout), &page.data_, &page.handle_));
    page.size_ = bytes;
    return page;
  }

  int64_t usage() const { return detail::get<int64_t>(mm_consumer_usage, handle_); }
  int64_t peak() const { return detail::get<int64_t>(mm_consumer_peak, handle_); }
  std::string explain() const { return detail::text(mm_consumer_explain, handle_); }
};

/// Its destructor returns what it holds, and does not wait for a spill on another thread.
class Consumer : public detail::Owned<ConsumerRef, mm_consumer_free> {
public:
  Consumer() = default;

  /// One that cannot spill.
  Consumer(ManagerRef manager, Mode mode, int64_t task, const std::string &name)
      : Owned(detail::get<mm_handle>(mm_consumer_new, manager.handle(), detail::c(mode), task,
                                     detail::c(name), nullptr, nullptr, nullptr)) {}

  /// `spill(ConsumerRef self, ConsumerRef trigger, int64_t bytes)` never runs twice at once.
  template <class Spill>
  Consumer(ManagerRef manager, Mode mode, int64_t task, const std::string &name, Spill spill) {
    detail::install(
        [spill = std::move(spill)](mm_handle self, mm_handle trigger, int64_t bytes) mutable {
          spill(ConsumerRef(self), ConsumerRef(trigger), bytes);
        },
        [&](auto... callback) {
          return mm_consumer_new(manager.handle(), detail::c(mode), task, detail::c(name),
                                 callback..., &handle_);
        });
  }

  /// A holder that is no task.
  static Consumer owner(ManagerRef manager, Mode mode, const std::string &name) {
    Consumer owner;
    detail::check(mm_owner_new(manager.handle(), detail::c(mode), detail::c(name), &owner.handle_));
    return owner;
  }
};

/// A block being read. It stays valid and booked for as long as this lives.
class Pin : public detail::Owned<detail::Ref, mm_pin_free> {
public:
  Pin() = default;

  /// The block's bytes, or the object that was put.
  const void *data() const noexcept { return *this ? bytes_.data : nullptr; }
  int64_t size() const noexcept { return *this ? bytes_.size : 0; }

private:
  friend class Store;
  Bytes bytes_{};
};

/// A block of unknown size. A step that answers false found no memory, and ends the unroll.
class Unroll : public detail::Owned<detail::Ref, mm_unroll_free> {
public:
  Unroll() = default;

  [[nodiscard]] bool append(const void *data, int64_t bytes) {
    return detail::answer(mm_unroll_append(handle_, data, bytes), MM_REFUSED);
  }
  [[nodiscard]] bool reserve(int64_t bytes) {
    return detail::answer(mm_unroll_reserve(handle_, bytes), MM_REFUSED);
  }
  [[nodiscard]] bool finish() { return detail::answer(mm_unroll_finish(handle_), MM_REFUSED); }

  /// Takes `object` only if it answers true.
  template <class T> [[nodiscard]] bool finish_object(std::unique_ptr<T> &&object, int64_t bytes) {
    const auto give = [&](void *data, mm_drop_fn drop) {
      return mm_unroll_finish_object(handle_, data, bytes, drop);
    };
    return detail::answer(detail::hand_over(object, give), MM_REFUSED);
  }

  /// Valid until the next call on this unroll.
  Bytes appended() const {
    Bytes bytes{};
    detail::check(mm_unroll_appended(handle_, &bytes.data, &bytes.size));
    return bytes;
  }

private:
  friend class Store;
};

/// An LRU block store, which is its manager's evictor. Group 0 is no group.
class Store : public detail::Owned<detail::Ref, mm_store_free> {
public:
  Store() = default;

  explicit Store(ManagerRef manager)
      : Owned(detail::get<mm_handle>(mm_store_new, manager.handle(), nullptr, nullptr, nullptr)) {}

  /// `evicted(uint64_t block, const void *data, int64_t bytes)` sees each block before it goes.
  template <class Evicted> Store(ManagerRef manager, Evicted evicted) {
    detail::install(std::move(evicted), [&](auto... callback) {
      return mm_store_new(manager.handle(), callback..., &handle_);
    });
  }

  /// Copies the bytes. False if there is no room.
  [[nodiscard]] bool put(uint64_t block, uint64_t group, const void *data, int64_t bytes) const {
    return detail::answer(mm_store_put(handle_, block, group, data, bytes), MM_REFUSED);
  }

  /// Takes `object` only if it answers true.
  template <class T>
  [[nodiscard]] bool put_object(Mode mode, uint64_t block, uint64_t group,
                                std::unique_ptr<T> &&object, int64_t bytes) const {
    const auto give = [&](void *data, mm_drop_fn drop) {
      return mm_store_put_object(handle_, detail::c(mode), block, group, data, bytes, drop);
    };
    return detail::answer(detail::hand_over(object, give), MM_REFUSED);
  }

  /// Empty if there is no such block.
  [[nodiscard]] Pin pin(uint64_t block) const {
    Pin pin;
    detail::answer(mm_store_pin(handle_, block, &pin.bytes_.data, &pin.bytes_.size, &pin.handle_),
                   MM_REFUSED);
    return pin;
  }

  /// Empty if there is no room to begin.
  [[nodiscard]] Unroll unroll(Mode mode, uint64_t block, uint64_t group) const {
    Unroll unroll;
    detail::answer(mm_unroll_new(handle_, detail::c(mode), block, group, &unroll.handle_),
                   MM_REFUSED);
    return unroll;
  }

  bool contains(uint64_t block) const {
    return detail::answer(mm_store_contains(handle_, block), MM_REFUSED);
  }

  /// False if there is no such block.
  bool remove(uint64_t block) const {
    return detail::answer(mm_store_remove(handle_, block), MM_REFUSED);
  }
};

} // namespace memledger

#endif // MEMLEDGER_HPP
