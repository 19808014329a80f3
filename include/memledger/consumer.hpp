// Consumers, owners and their pages.

#ifndef MEMLEDGER_CONSUMER_HPP
#define MEMLEDGER_CONSUMER_HPP

#include <cstdint>
#include <new>
#include <string>
#include <utility>

#include "manager.hpp"

namespace memledger {

/// Off-heap memory that is valid for as long as this lives. Its task's end, or its consumer's,
/// releases only its booking.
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

class Consumer;

/// A consumer that someone else owns, as a spill callback sees it.
class ConsumerRef : public detail::Ref {
public:
  using Ref::Ref;

  /// The bytes granted. Throws Refused if a whole or required request cannot be met, and
  /// StepAside if its task must give way to another.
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

  /// For destructors and deallocators. Any failure is false, such as a consumer that has gone.
  bool release(int64_t bytes, std::nothrow_t) const noexcept {
    return mm_consumer_release(handle_, bytes) == MM_OK;
  }

  void transfer(ConsumerRef to, int64_t bytes) const {
    detail::check(mm_consumer_transfer(handle_, to.handle_, bytes));
  }

  /// Throws Refused if the bytes cannot be booked.
  [[nodiscard]] Page allocate_page(int64_t bytes, Timeout timeout = {}) const {
    Page page;
    detail::check(mm_page_new_kept(handle_, bytes, detail::c(timeout), &page.data_, &page.handle_));
    page.size_ = bytes;
    return page;
  }

  void declare(Trait trait) const { detail::check(mm_consumer_declare(handle_, detail::c(trait))); }

  /// A further owner of this consumer's bytes, which stay booked until every owner has gone.
  [[nodiscard]] Consumer keep() const;

  int64_t usage() const { return detail::get<int64_t>(mm_consumer_usage, handle_); }
  int64_t peak() const { return detail::get<int64_t>(mm_consumer_peak, handle_); }
  std::string explain() const { return detail::text(mm_consumer_explain, handle_); }
};

/// Its destructor returns what it holds, and waits for its spill callback as mm_free_and_wait does.
class Consumer : public detail::Owned<ConsumerRef, mm_free_and_wait> {
public:
  Consumer() = default;

  /// One that cannot spill.
  Consumer(ManagerRef manager, Mode mode, int64_t task, const std::string &name)
      : Owned(detail::get<mm_handle>(mm_consumer_new, manager.handle(), detail::c(mode), task,
                                     detail::c(name), nullptr, nullptr, nullptr)) {}

  /// `spill(ConsumerRef self, ConsumerRef trigger, int64_t bytes)` never runs twice at once.
  template <class Spill>
  Consumer(ManagerRef manager, Mode mode, int64_t task, const std::string &name, Spill spill) {
    detail::install(taking_handles(std::move(spill)), [&](auto... callback) {
      return mm_consumer_new(manager.handle(), detail::c(mode), task, detail::c(name), callback...,
                             &handle_);
    });
  }

  /// A holder that is no task.
  static Consumer owner(ManagerRef manager, Mode mode, const std::string &name) {
    Consumer owner;
    detail::check(mm_owner_new(manager.handle(), detail::c(mode), detail::c(name), &owner.handle_));
    return owner;
  }

  /// An owner that is asked to shrink when any task is short.
  template <class Spill>
  static Consumer owner(ManagerRef manager, Mode mode, const std::string &name, Spill spill) {
    Consumer owner;
    detail::install(taking_handles(std::move(spill)), [&](auto... callback) {
      return mm_owner_new_with_spill(manager.handle(), detail::c(mode), detail::c(name),
                                     callback..., &owner.handle_);
    });
    return owner;
  }

private:
  friend class ConsumerRef;

  template <class Spill> static auto taking_handles(Spill spill) {
    return [spill = std::move(spill)](mm_handle self, mm_handle trigger, int64_t bytes) mutable {
      spill(ConsumerRef(self), ConsumerRef(trigger), bytes);
    };
  }
};

inline Consumer ConsumerRef::keep() const {
  Consumer keeper;
  detail::check(mm_consumer_keep(handle_, &keeper.handle_));
  return keeper;
}

} // namespace memledger

#endif // MEMLEDGER_CONSUMER_HPP
