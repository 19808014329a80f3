// An arrow::MemoryPool that books what it allocates. It needs Arrow C++'s headers and library.

#ifndef MEMLEDGER_ARROW_HPP
#define MEMLEDGER_ARROW_HPP

#include <arrow/memory_pool.h>
#include <arrow/status.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <string>

#include "../memledger.hpp"
#include "booking.hpp"

namespace memledger {

/// The detail() of a status with which the pool failed an allocation: the ledger's own status.
class ArrowStatusDetail : public arrow::StatusDetail {
public:
  explicit ArrowStatusDetail(mm_status status) noexcept : status_(status) {}
  const char *type_id() const override { return "memledger::ArrowStatusDetail"; }
  std::string ToString() const override { return "memledger status " + std::to_string(status_); }
  mm_status status() const noexcept { return status_; }

private:
  mm_status status_;
};

namespace detail {

/// Keeps a pool from granting more to code that has ignored a failure.
///
/// Acero still runs its queued batches after one. If a hash table has failed to grow, and those
/// batches get the little memory that they need, they fill the table and probe it for ever. The
/// pool cannot tell such a table from other buffers, so a failure stands until all have been freed.
///
/// A builder that asks again for the one buffer that failed has handled that, and may go on.
class StandingFailure {
public:
  /// `buffer` wants to grow. It is null for a new or an empty one.
  arrow::Status check(const uint8_t *buffer, const arrow::MemoryPool &pool) {
    if (!stands_) return arrow::Status::OK();
    const std::lock_guard<std::mutex> lock(mutex_);
    if (pool.bytes_allocated() == 0) stands_ = false;
    if (!stands_ || (buffer && buffer == only_buffer_)) return arrow::Status::OK();
    only_buffer_ = nullptr;
    return first_.WithMessage(first_.message(), "\nAfter that failure, this pool grants no more ",
                              "until all its buffers are freed.");
  }

  void note(const uint8_t *buffer, const arrow::Status &outcome) {
    if (outcome.ok() && !stands_) return;
    const std::lock_guard<std::mutex> lock(mutex_);
    if (outcome.ok()) {
      if (buffer && buffer == only_buffer_) stands_ = false;
    } else if (!stands_.exchange(true)) {
      first_ = outcome;
      only_buffer_ = buffer;
    } else if (buffer != only_buffer_) {
      only_buffer_ = nullptr;
    }
  }

private:
  std::atomic<bool> stands_{false};
  std::mutex mutex_;
  arrow::Status first_;
  /// Null once anything else has failed too.
  const uint8_t *only_buffer_ = nullptr;
};

/// Arrow's buffers are large, so each is booked exactly. The proxy keeps Arrow's statistics.
class ArrowPool final : public arrow::ProxyMemoryPool {
public:
  ArrowPool(ConsumerRef consumer, Grant grant, Timeout timeout, arrow::MemoryPool *upstream)
      : ProxyMemoryPool(upstream), booking_(consumer, grant, timeout) {}

  arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t **out) override {
    ARROW_RETURN_NOT_OK(
        resize(nullptr, 0, size, [&] { return ProxyMemoryPool::Allocate(size, alignment, out); }));
    users_++;
    return arrow::Status::OK();
  }

  arrow::Status Reallocate(int64_t old_size, int64_t new_size, int64_t alignment,
                           uint8_t **data) override {
    // Empty buffers all have one address.
    return resize(old_size > 0 ? *data : nullptr, old_size, new_size,
                  [&] { return ProxyMemoryPool::Reallocate(old_size, new_size, alignment, data); });
  }

  void Free(uint8_t *data, int64_t size, int64_t alignment) override {
    ProxyMemoryPool::Free(data, size, alignment);
    booking_.release(size);
    let_go();
  }

  /// A buffer keeps a bare pointer to its pool, so the pool lives until the last one is freed.
  void let_go() noexcept {
    if (--users_ == 0) delete this;
  }

private:
  /// Books growth before `change` and releases a shrinkage after it.
  template <class Change>
  arrow::Status resize(const uint8_t *buffer, int64_t old_size, int64_t new_size, Change change) {
    arrow::Status status;
    if (new_size > old_size) {
      ARROW_RETURN_NOT_OK(failure_.check(buffer, *this));
      status = acquire(new_size - old_size);
    }
    if (status.ok()) {
      status = change();
      booking_.release(std::max(old_size, new_size) - (status.ok() ? new_size : old_size));
    }
    if (!status.IsInvalid()) failure_.note(buffer, status);
    return status;
  }

  /// Arrow's code expects no exceptions, so a callback's becomes a status too.
  arrow::Status acquire(int64_t bytes) {
    try {
      booking_.acquire(bytes);
      return arrow::Status::OK();
    } catch (const BadAlloc &refusal) {
      return failure(refusal.status(), refusal.what());
    } catch (...) {
      return failure(MM_CALLBACK_FAILED, mm_last_error());
    }
  }

  static arrow::Status failure(mm_status status, const std::string &text) {
    return {code_of(status), text, std::make_shared<ArrowStatusDetail>(status)};
  }

  static arrow::StatusCode code_of(mm_status status) {
    switch (status) {
    case MM_REFUSED:
    case MM_TIMED_OUT: return arrow::StatusCode::OutOfMemory;
    case MM_CANCELLED:
    case MM_STEP_ASIDE: return arrow::StatusCode::Cancelled;
    default: return arrow::StatusCode::UnknownError;
    }
  }

  Booking booking_;
  StandingFailure failure_;
  /// The holders of the shared_ptr count as one, and each allocation as one.
  std::atomic<int64_t> users_{1};
};

} // namespace detail

/// Makes a pool that allocates from `upstream` and books the bytes on a consumer. Threads may share
/// it, and any thread may free. `grant` and `timeout` are as for a MemoryResource.
///
/// After a failure only the buffer that failed to grow may ask again, until all buffers are freed.
///
/// A buffer stays valid and booked until it is freed, even if the pointer to the pool has gone.
inline std::shared_ptr<arrow::MemoryPool>
make_arrow_pool(ConsumerRef consumer, Grant grant = Grant::whole, Timeout timeout = {},
                arrow::MemoryPool *upstream = arrow::default_memory_pool()) {
  if (!upstream) throw Error(MM_INVALID_ARGUMENT, "upstream is a null pointer");
  return {new detail::ArrowPool(consumer, grant, timeout, upstream),
          [](detail::ArrowPool *pool) { pool->let_go(); }};
}

/// Another name for make_arrow_pool.
inline std::shared_ptr<arrow::MemoryPool>
make_acero_pool(ConsumerRef consumer, Grant grant = Grant::whole, Timeout timeout = {},
                arrow::MemoryPool *upstream = arrow::default_memory_pool()) {
  return make_arrow_pool(consumer, grant, timeout, upstream);
}

} // namespace memledger

#endif // MEMLEDGER_ARROW_HPP
