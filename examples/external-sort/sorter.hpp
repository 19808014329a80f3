// An external sort of 64-bit keys, which keeps in memory only what a ledger grants it.
#pragma once

#include <memledger.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <vector>

namespace external_sort {

inline void check(mm_status status) {
  if (status != MM_OK) throw std::runtime_error(mm_last_error());
}

// Keys in ascending order, of which `head` is the smallest not yet taken.
struct Run {
  virtual ~Run() = default;
  // Moves the next key to `head`, or returns false if there is none.
  virtual bool advance() = 0;
  int64_t head = 0;
};

class MemoryRun final : public Run {
 public:
  MemoryRun(mm_handle consumer, const std::vector<int64_t> &keys) {
    void *data = nullptr;
    auto bytes = static_cast<int64_t>(keys.size() * sizeof(int64_t));
    // If the task's share is used up, this spills: Spark's consumers first, this one last.
    check(mm_page_new(consumer, bytes, -1, &data, &page_));
    next_ = static_cast<int64_t *>(data);
    end_ = std::copy(keys.begin(), keys.end(), next_);
    std::sort(next_, end_);
  }
  MemoryRun(const MemoryRun &) = delete;
  ~MemoryRun() override { mm_page_free(page_); }

  bool advance() override {
    if (next_ == end_) return false;
    head = *next_++;
    return true;
  }

 private:
  mm_handle page_ = 0;
  int64_t *next_;
  int64_t *end_;
};

class FileRun final : public Run {
 public:
  FileRun() : file_(std::tmpfile()) { require(file_ != nullptr); }
  FileRun(const FileRun &) = delete;
  ~FileRun() override { std::fclose(file_); }

  void append(int64_t key) { require(std::fwrite(&key, sizeof key, 1, file_) == 1); }
  void rewind() { require(std::fseek(file_, 0, SEEK_SET) == 0); }

  bool advance() override {
    bool found = std::fread(&head, sizeof head, 1, file_) == 1;
    require(!std::ferror(file_));
    return found;
  }

 private:
  static void require(bool done) {
    if (!done) throw std::runtime_error("cannot use a temporary file");
  }

  std::FILE *file_;
};

// Runs that still have keys, as a heap with the smallest head first.
class Merge {
 public:
  bool empty() const { return runs_.empty(); }
  int64_t peek() const { return runs_.front()->head; }

  void add(std::unique_ptr<Run> run) {
    if (!run->advance()) return;
    runs_.push_back(std::move(run));
    std::push_heap(runs_.begin(), runs_.end(), later);
  }

  int64_t take() {
    int64_t key = peek();
    std::pop_heap(runs_.begin(), runs_.end(), later);
    std::unique_ptr<Run> run = std::move(runs_.back());
    runs_.pop_back();
    add(std::move(run));
    return key;
  }

 private:
  static bool later(const std::unique_ptr<Run> &a, const std::unique_ptr<Run> &b) {
    return a->head > b->head;
  }

  std::vector<std::unique_ptr<Run>> runs_;
};

// Add all keys, then take them. It can spill during both, also on another thread.
class Sorter {
 public:
  // The ledger deletes the sorter, after `close` and the last callback.
  static Sorter *open(mm_handle ledger, int64_t task) {
    auto sorter = std::make_unique<Sorter>();
    check(mm_consumer_new(ledger, MM_OFF_HEAP, task, "external sort", on_spill, sorter.get(),
                          on_drop, &sorter->consumer_));
    return sorter.release();
  }

  void close() {
    {
      std::lock_guard<std::mutex> lock(mutex_);
      in_memory_ = Merge();
    }
    mm_consumer_free(consumer_);
  }

  void add(const std::vector<int64_t> &keys) {
    // Before locking, because the request may spill this sorter.
    auto run = std::make_unique<MemoryRun>(consumer_, keys);
    std::lock_guard<std::mutex> lock(mutex_);
    in_memory_.add(std::move(run));
  }

  std::vector<int64_t> take(size_t at_most) {
    std::lock_guard<std::mutex> lock(mutex_);
    std::vector<int64_t> keys;
    while (keys.size() < at_most && !(in_memory_.empty() && on_disk_.empty())) {
      bool from_disk =
          in_memory_.empty() || (!on_disk_.empty() && on_disk_.peek() < in_memory_.peek());
      keys.push_back((from_disk ? on_disk_ : in_memory_).take());
    }
    return keys;
  }

  int64_t spills(bool for_others) {
    std::lock_guard<std::mutex> lock(mutex_);
    return for_others ? spills_for_others_ : spills_for_itself_;
  }

 private:
  static mm_status on_spill(void *sorter, mm_handle consumer, mm_handle trigger, int64_t) {
    try {
      static_cast<Sorter *>(sorter)->spill(trigger != consumer);
      return MM_OK;
    } catch (const std::exception &failure) {
      return mm_fail(failure.what());
    }
  }

  static void on_drop(void *sorter) { delete static_cast<Sorter *>(sorter); }

  // Merges what is in memory into one file. Each run frees its page when it is used up.
  void spill(bool for_others) {
    std::lock_guard<std::mutex> lock(mutex_);
    if (in_memory_.empty()) return;
    auto file = std::make_unique<FileRun>();
    while (!in_memory_.empty()) file->append(in_memory_.take());
    file->rewind();
    on_disk_.add(std::move(file));
    ++(for_others ? spills_for_others_ : spills_for_itself_);
  }

  mm_handle consumer_ = 0;
  std::mutex mutex_;
  Merge in_memory_;
  Merge on_disk_;
  int64_t spills_for_others_ = 0;
  int64_t spills_for_itself_ = 0;
};

}  // namespace external_sort
