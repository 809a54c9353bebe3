/* Arguments: the MiB of a background heap, and a number of trials. Each trial holds 100 MiB in
 * blocks of one size, and prints the estimate. The last line is the KiB that the sampler takes. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "own_page.h"

static long own_kib(void)
{
    /* Its private tables are wiped on a fork. */
    FILE *maps = fopen("/proc/self/smaps", "r");
    char line[512];
    long sum = 0, resident = 0;
    bool ours = false;
    while (fgets(line, sizeof line, maps)) {
        if (line[strspn(line, "0123456789abcdef")] == '-')
            ours = strstr(line, "floodline");
        if (strncmp(line, "Rss:", 4) == 0)
            resident = strtol(line + 4, NULL, 10);
        if (strncmp(line, "VmFlags:", 8) == 0 && (ours || strstr(line, " wf")))
            sum += resident;
    }
    fclose(maps);
    return sum;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    uint32_t background = enter("background");
    size_t wanted = strtoul(argv[1], NULL, 10) * MIB;
    for (size_t size = 0; size < wanted; size += 4 * MIB)
        CHECK(mmap(NULL, 4 * MIB, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED);
    CHECK(!wanted || is_near(held(background, FL_HEAP_MMAP), wanted, 0.1));
    uint32_t line = enter("line");
    for (int trial = 0; trial < strtol(argv[2], NULL, 10); trial++) {
        size_t size = (size_t[]){ 1000, 20000, 100000, 250000 }[trial % 4];
        void **last = NULL;
        for (size_t i = 0; i < 100 * MIB / size; i++) {
            void **block = malloc(size);
            *block = last;
            last = block;
        }
        size_t estimate = held(line, FL_HEAP_MALLOC);
        for (void **next; last; last = next) {
            next = *last;
            free(last);
        }
        CHECK(held(line, FL_HEAP_MALLOC) == 0);
        enter("output");
        printf("%f\n", (double)estimate / (100 * MIB));
        enter("line");
    }
    CHECK(own_page()->dropped == 0);
    printf("%ld\n", own_kib());
    return 0;
}
