// A block store fills the pool; then a sort asks for memory, and the oldest blocks make room.
#include <iostream>
#include <memledger.hpp>
#include <vector>

namespace ml = memledger;

constexpr int64_t MiB = 1 << 20;

int main() {
  ml::Manager manager("spark.memory.offHeap.enabled true\n"
                      "spark.memory.offHeap.size 64m\n");

  int64_t evicted = 0;
  ml::Store store(manager, [&](uint64_t /*block*/, const void * /*data*/, int64_t bytes) {
    evicted += bytes; // A real host writes the block to disk here.
  });
  const std::vector<char> rows(MiB);
  for (uint64_t block = 1; block <= 64; block++) {
    if (!store.put(block, /*group=*/0, rows.data(), MiB)) return 1;
  }

  ml::Consumer sort(manager, ml::Mode::off_heap, /*task=*/1, "sort");
  const ml::Page buffer = sort.allocate_page(16 * MiB);
  std::cout << "granted " << buffer.size() / MiB << " MiB, evicted " << evicted / MiB << " MiB\n";
}
