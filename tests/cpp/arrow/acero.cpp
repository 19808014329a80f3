// The pool for Arrow C++, under real queries on Acero's threads.
#include <arrow/acero/api.h>
#include <arrow/api.h>
#include <arrow/compute/api.h>

#include <memledger/arrow.hpp>
#include <thread>
#include <vector>

#include "../support.hpp"

using namespace memledger;
using arrow::acero::Declaration;
using Table = std::shared_ptr<arrow::Table>;

namespace {

constexpr int64_t rows = 1'000'000, groups = 100'000;

/// The ids from 0 to `rows` in a scrambled order, each with its group. Arrow's own pool has them.
Declaration scan() {
  arrow::Int64Builder ids, keys;
  for (int64_t row = 0; row < rows; row++) {
    const int64_t id = row * 7919 % rows;
    CHECK(ids.Append(id).ok() && keys.Append(id % groups).ok());
  }
  const auto schema = arrow::schema({{"id", arrow::int64()}, {"group", arrow::int64()}});
  const Table table = arrow::Table::Make(schema, {*ids.Finish(), *keys.Finish()});
  return {"table_source", arrow::acero::TableSourceNodeOptions(table, 1 << 15)};
}

Declaration sort() {
  const arrow::compute::Ordering by_id({arrow::compute::SortKey("id")});
  return {"order_by", {scan()}, arrow::acero::OrderByNodeOptions(by_id)};
}

Declaration aggregation() {
  const arrow::compute::Aggregate sum("hash_sum", "id", "sum");
  return {"aggregate", {scan()}, arrow::acero::AggregateNodeOptions({sum}, {"group"})};
}

std::vector<int64_t> column(const Table &table, const std::string &name) {
  std::vector<int64_t> values;
  for (const auto &chunk : table->GetColumnByName(name)->chunks()) {
    for (const auto value : static_cast<const arrow::Int64Array &>(*chunk)) values.push_back(*value);
  }
  return values;
}

/// Acero's threads may drop their last buffers after the query has answered.
template <class Condition> bool eventually(Condition holds) {
  for (int tries = 0; tries < 6000 && !holds(); tries++) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return holds();
}

mm_status ledgers_status(const arrow::Status &status) {
  const auto detail = std::dynamic_pointer_cast<ArrowStatusDetail>(status.detail());
  return detail ? detail->status() : MM_OK;
}

void a_sorts_result_outlives_its_task_its_consumer_and_its_pool() {
  const Manager manager = manager_of(256 * MiB);
  Table sorted;
  {
    const Consumer consumer(manager, off_heap, 7, "sort");
    const auto pool = memledger::make_arrow_pool(consumer);
    sorted = *arrow::acero::DeclarationToTable(sort(), /*use_threads=*/true, pool.get());
    CHECK(consumer.peak() >= pool->max_memory() && pool->max_memory() > 2 * rows * 8);
    manager.release_task(7);
  }
  CHECK(used(manager) >= 2 * rows * 8);
  SAYS(manager.snapshot().c_str(), "sort (left by task 7)");
  const std::vector<int64_t> ids = column(sorted, "id");
  EQUAL(ids.size(), rows);
  for (int64_t row = 0; row < rows; row++) EQUAL(ids[row], row);
  std::thread([&] { sorted.reset(); }).join();
  CHECK(eventually([&] { return manager.snapshot().find("left by") == std::string::npos; }));
  EQUAL(used(manager), 0);
}

void an_aggregation_evicts_the_cache_and_is_booked_to_the_byte() {
  const Manager manager = manager_of(256 * MiB);
  manager.set_evictor([](ManagerRef self, Mode mode, uint64_t, int64_t bytes) {
    self.release_storage(mode, bytes);
  });
  CHECK(manager.acquire_storage(off_heap, 1, 256 * MiB));
  const Consumer consumer(manager, off_heap, 7, "aggregate");
  const auto pool = make_acero_pool(consumer);
  Table sums = *arrow::acero::DeclarationToTable(aggregation(), true, pool.get());
  CHECK(eventually([&] { return consumer.usage() == pool->bytes_allocated(); }));
  CHECK(consumer.usage() >= 2 * groups * 8 && manager.metrics().evicted_bytes >= consumer.peak());

  const std::vector<int64_t> keys = column(sums, "group"), totals = column(sums, "sum");
  EQUAL(keys.size(), groups);
  for (int64_t row = 0; row < groups; row++) EQUAL(totals[row], 10 * keys[row] + 45 * groups);
  sums.reset();
  CHECK(eventually([&] { return consumer.usage() == 0; }));
}

void a_query_that_does_not_fit_fails_with_the_explanation_and_leaves_nothing() {
  // If requests after a failure are granted, the aggregation never ends at half of these sizes.
  for (const Declaration &query : {sort(), aggregation()}) {
    for (int64_t size = 256 * KiB; size <= 3 * MiB; size += 128 * KiB) {
      for (const bool threads : {false, true}) {
        const Manager manager = manager_of(size);
        const Consumer consumer(manager, off_heap, 7, "query");
        const auto pool = make_arrow_pool(consumer);
        const auto status = arrow::acero::DeclarationToTable(query, threads, pool.get()).status();
        CHECK(status.IsOutOfMemory());
        SAYS(status.message().c_str(), "\"query\" of task 7");
        EQUAL(ledgers_status(status), MM_REFUSED);
        CHECK(eventually([&] { return consumer.usage() == 0; }));
      }
    }
  }
}

void a_buffer_is_booked_at_each_new_size_and_keeps_its_old_one_if_refused() {
  const Manager manager = manager_of(MiB);
  const Consumer consumer(manager, off_heap, 7, "builder");
  auto pool = make_arrow_pool(consumer);
  const auto empty = *arrow::AllocateBuffer(0, pool.get());
  auto buffer = *arrow::AllocateResizableBuffer(640, pool.get());
  pool.reset();
  CHECK(buffer->Resize(MiB).ok());
  EQUAL(consumer.usage(), MiB);
  CHECK(buffer->Resize(2 * MiB).IsOutOfMemory());
  EQUAL(consumer.usage(), MiB);
  CHECK(buffer->Resize(64).ok() && buffer->Resize(128).ok());
  EQUAL(consumer.usage(), 128);
  buffer.reset();
  EQUAL(consumer.usage(), 0);
}

void after_a_failure_only_that_buffer_may_grow_until_the_pool_is_empty() {
  const Manager manager = manager_of(MiB);
  const Consumer consumer(manager, off_heap, 7, "builder");
  const auto pool = make_arrow_pool(consumer);
  const auto ask = [&](int64_t bytes) { return arrow::AllocateBuffer(bytes, pool.get()).status(); };
  CHECK(ask(2 * MiB).IsOutOfMemory() && ask(64).ok());

  auto buffer = *arrow::AllocateResizableBuffer(640, pool.get());
  CHECK(buffer->Resize(2 * MiB).IsOutOfMemory() && buffer->Resize(3 * MiB).IsOutOfMemory());
  CHECK(buffer->Resize(1280).ok() && ask(64).ok());

  // A second failure may be that of a hash table, whatever the first one's owner does next.
  CHECK(buffer->Resize(2 * MiB).IsOutOfMemory());
  SAYS(ask(64).message().c_str(), "until all its buffers are freed");
  CHECK(buffer->Resize(2560).IsOutOfMemory() && buffer->Resize(64).ok() && !ask(64).ok());
  buffer.reset();
  CHECK(ask(64).ok());
}

void other_failures_are_statuses_and_book_nothing() {
  const Manager manager = manager_of(MiB);
  const Consumer consumer(manager, off_heap, 7, "sort",
                          [](auto...) { throw std::length_error("the disk is full"); });
  // The cap counts all that its pool holds, and Acero's threads may still hold some of the default's.
  const auto unused = arrow::MemoryPool::CreateDefault();
  arrow::CappedMemoryPool small(unused.get(), 1024);
  const auto pool = make_arrow_pool(consumer, Grant::whole, {}, &small);
  const auto ask = [&](int64_t bytes) { return arrow::AllocateBuffer(bytes, pool.get()).status(); };
  uint8_t *data = nullptr;
  CHECK(ask(2048).IsOutOfMemory() && pool->Allocate(-1, &data).IsInvalid());
  EQUAL(consumer.usage(), 0);
  consumer.acquire(MiB, Grant::whole);
  SAYS(ask(64).message().c_str(), "the disk is full");
  manager.cancel_task(7);
  CHECK(ask(64).IsCancelled());
  EQUAL(consumer.usage(), MiB);
}

} // namespace

int main() {
  CHECK(arrow::compute::Initialize().ok());
  RUN(a_sorts_result_outlives_its_task_its_consumer_and_its_pool);
  RUN(an_aggregation_evicts_the_cache_and_is_booked_to_the_byte);
  RUN(a_query_that_does_not_fit_fails_with_the_explanation_and_leaves_nothing);
  RUN(a_buffer_is_booked_at_each_new_size_and_keeps_its_old_one_if_refused);
  RUN(after_a_failure_only_that_buffer_may_grow_until_the_pool_is_empty);
  RUN(other_failures_are_statuses_and_book_nothing);
}
