/* A program that wraps mmap, so that the probe's mappings look like its own. */
#include <dlfcn.h>
#include <sys/mman.h>

#include "own_page.h"

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    __typeof__(mmap) *next = dlsym(RTLD_NEXT, "mmap");
    void *volatile memory = next(address, size, protection, flags, fd, offset);
    return memory;
}

int main(void)
{
    uint32_t scope = enter("wrapped");
    CHECK(mmap(NULL, 2 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    CHECK(held(scope, FL_HEAP_MMAP) == 2 * MIB);
    return 0;
}
