// Every form of new, and what each does without memory. held_here() is in held.c.
#include <cstdio>
#include <cstdlib>
#include <new>

extern "C" size_t held_here();

constexpr size_t MIB = 1 << 20;
static int handled;

struct alignas(4096) Aligned {
    char bytes[MIB];
};
struct Plain {
    char bytes[MIB];
};

int main()
{
    size_t before = held_here();
    Plain *plain[] = { new Plain, new (std::nothrow) Plain, new Plain[1],
                       new (std::nothrow) Plain[1] };
    Aligned *aligned[] = { new Aligned, new (std::nothrow) Aligned, new Aligned[1],
                           new (std::nothrow) Aligned[1] };
    size_t during = held_here(), misaligned = 0;
    for (int i = 0; i < 4; i++) {
        misaligned += reinterpret_cast<size_t>(aligned[i]) % alignof(Aligned);
        i < 2 ? delete plain[i] : delete[] plain[i];
        i < 2 ? delete aligned[i] : delete[] aligned[i];
    }
    size_t after = held_here();
    std::printf("%zu %zu %zu %zu\n", before, during / MIB, after, misaligned);

    volatile size_t huge = size_t(1) << 62;
    std::set_new_handler([] {
        if (++handled == 2)
            std::set_new_handler(nullptr);
    });
    try {
        std::printf("%p\n", operator new[](huge));
    } catch (const std::bad_alloc &) {
        std::printf("bad_alloc %d %p\n", handled, operator new(huge, std::nothrow));
    }
}
