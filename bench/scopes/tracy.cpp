// The CPU time of an empty Tracy zone. Usage: tracy ROUNDS. With no viewer Tracy's queue only
// grows, which is slow, so it is emptied between batches and that time is not counted.
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <tracy/Tracy.hpp>

namespace tracy
{
TRACY_API moodycamel::ConcurrentQueue<QueueItem> &GetQueue();
}

static const int BATCH = 10000;

static double cpu_nanoseconds()
{
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

int main(int argc, char **argv)
{
    tracy::moodycamel::ConsumerToken reader(tracy::GetQueue());
    for (int round = argc == 2 ? std::atoi(argv[1]) : 0; round > 0; round--) {
        double start = cpu_nanoseconds();
        for (int i = 0; i < BATCH; i++) {
            ZoneScopedN("empty");
            __asm__ volatile("" ::: "memory");
        }
        std::printf("%.3f\n", (cpu_nanoseconds() - start) / BATCH);
        while (tracy::GetQueue().try_dequeue_bulk_single(
            reader, [](const uint32_t &) {}, [](tracy::QueueItem *, size_t) {})) {
        }
    }
}
