// The block store, its pins and its unrolls.

#ifndef MEMLEDGER_STORE_HPP
#define MEMLEDGER_STORE_HPP

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "manager.hpp"

namespace memledger {

/// Bytes that belong to the library.
struct Bytes {
  const void *data;
  int64_t size;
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

/// What came of a put that leaves a present block alone.
enum class Put { stored, present, no_room };

/// An LRU block store, which is its manager's evictor. Group 0 is no group.
/// Its destructor waits for its listener, as mm_free_and_wait does.
class Store : public detail::Owned<detail::Ref, mm_free_and_wait> {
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

  [[nodiscard]] Put put_if_absent(uint64_t block, uint64_t group, const void *data,
                                  int64_t bytes) const {
    int32_t stored = 0;
    const mm_status status = mm_store_put_if_absent(handle_, block, group, data, bytes, &stored);
    return outcome(status, stored);
  }

  /// Takes `object` unless there is no room, and destroys it if the block is present.
  template <class T>
  [[nodiscard]] Put put_object_if_absent(Mode mode, uint64_t block, uint64_t group,
                                         std::unique_ptr<T> &&object, int64_t bytes) const {
    int32_t stored = 0;
    const mm_status status = detail::hand_over(object, [&](void *data, mm_drop_fn drop) {
      return mm_store_put_object_if_absent(handle_, detail::c(mode), block, group, data, bytes,
                                           drop, &stored);
    });
    return outcome(status, stored);
  }

  /// False if there is no room, and then the old block stays.
  [[nodiscard]] bool replace(uint64_t block, uint64_t group, const void *data, int64_t bytes) const {
    return detail::answer(mm_store_replace(handle_, block, group, data, bytes), MM_REFUSED);
  }

  /// Takes `object` only if it answers true.
  template <class T>
  [[nodiscard]] bool replace_object(Mode mode, uint64_t block, uint64_t group,
                                    std::unique_ptr<T> &&object, int64_t bytes) const {
    const auto give = [&](void *data, mm_drop_fn drop) {
      return mm_store_replace_object(handle_, detail::c(mode), block, group, data, bytes, drop);
    };
    return detail::answer(detail::hand_over(object, give), MM_REFUSED);
  }

  /// Copies up to `capacity` bytes from `offset` on, and returns the block's whole size. Empty if
  /// there is no such block.
  [[nodiscard]] std::optional<int64_t> read(uint64_t block, int64_t offset, void *into,
                                            int64_t capacity) const {
    int64_t size = 0;
    const mm_status status = mm_store_read(handle_, block, offset, into, capacity, &size);
    return detail::answer(status, MM_REFUSED) ? std::optional(size) : std::nullopt;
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

  /// The blocks of one moment, in no particular order.
  std::vector<uint64_t> list() const {
    std::vector<uint64_t> blocks;
    while (true) {
      const auto capacity = static_cast<int64_t>(blocks.size());
      const auto count = detail::get<int64_t>(mm_store_list, handle_, blocks.data(), capacity);
      // Room to spare, or other threads' puts could outrun every try.
      blocks.resize(static_cast<size_t>(count <= capacity ? count : count + count / 4));
      if (count <= capacity) return blocks;
    }
  }

  int64_t figure(const std::string &name) const {
    return detail::get<int64_t>(mm_store_figure, handle_, detail::c(name));
  }

private:
  static Put outcome(mm_status status, int32_t stored) {
    if (!detail::answer(status, MM_REFUSED)) return Put::no_room;
    return stored ? Put::stored : Put::present;
  }
};

} // namespace memledger

#endif // MEMLEDGER_STORE_HPP
