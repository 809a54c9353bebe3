// Holds memory from inside inlined templates until its input ends.
#include <cstdio>
#include <vector>

namespace app
{
template <class Row> class Cache
{
    std::vector<Row> rows;

  public:
    __attribute__((always_inline)) void add(std::size_t size)
    {
        rows.emplace_back(size, 1); // cached
    }
};

__attribute__((noinline)) void fill(Cache<std::vector<char>> &cache, std::size_t size)
{
    cache.add(size); // inlined here
}
} // namespace app

int main(int count, char **)
{
    app::Cache<std::vector<char>> cache;
    app::fill(cache, (16 << 20) + count);
    while (std::getchar() != EOF)
        continue;
    return 0;
}
