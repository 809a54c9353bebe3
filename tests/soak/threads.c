/* A job, its recorder and an output ring's two ends as threads of one process, where
 * ThreadSanitizer can see both sides of each ring. Usage: threads RECORDING ROUNDS */
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "../jobs/scopes/cases.h"
#include "base/clock.h"
#include "base/units.h"
#include "probe/probe.h"
#include "recorder/recorder.h"

enum {
    THREADS = 4,
    PARTS = 1000 /* scopes in a round */
};

/* Races are found by address, so each shared file is mapped only once, and for good. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(mmap) __real_mmap, __wrap_mmap;
__typeof__(munmap) __wrap_munmap;

void *__wrap_mmap(void *at, size_t size, int access, int flags, int fd, off_t offset)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct {
        ino_t file;
        void *memory;
    } mapped[256], *place;
    struct stat status;
    if (!(flags & MAP_SHARED) || fstat(fd, &status))
        return __real_mmap(at, size, access, flags, fd, offset);
    pthread_mutex_lock(&lock);
    for (place = mapped; place->memory && place->file != status.st_ino; place++)
        CHECK(place + 1 < mapped + FL_COUNT(mapped));
    place->file = status.st_ino;
    if (!place->memory)
        place->memory = __real_mmap(at, size, access, flags, fd, offset);
    void *memory = place->memory;
    pthread_mutex_unlock(&lock);
    return memory;
}

int __wrap_munmap(void *at, size_t size)
{
    (void)at, (void)size;
    return 0;
}

/* ThreadSanitizer must see it, or it takes the next descriptor with that number for the same. */
void __wrap_fl_close_uncancelled(int fd)
{
    close(fd);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static const struct fl_probe *probe;
static _Atomic fl_token handed;

static uint32_t named(const char *name)
{
    return probe->define(&(struct fl_scope){ .name = name, .stage = "stage" });
}

/* Among other things, ends scopes that other threads began, while those are at work. */
static void *work(void *unused)
{
    struct fl_range range;
    probe->start(&range, named("free"));
    for (int i = 0; i < 10; i++) {
        char name[32];
        snprintf(name, sizeof name, "name %ld", random() % 1000);
        floodline_counter(name, i);
        floodline_mark(name);
        probe->end(atomic_exchange(&handed, probe->begin(named("handed"))));
        repeat("part", PARTS / 10);
        sched_yield();
    }
    probe->finish(&range, 0, 0, 0, NULL);
    return unused;
}

static void *record(void *options)
{
    CHECK(fl_recorder_run(options) == 0);
    return NULL;
}

static void record_threads(const char *path, long rounds)
{
    static struct fl_folder folder;
    static struct fl_recorder_options options;
    options = (struct fl_recorder_options){ .folder = &folder,
                                            .interval = 2 * FL_MILLISECOND,
                                            .max_size = 64 * FL_MIB,
                                            .attach_pid = getpid(),
                                            .stop = eventfd(0, 0),
                                            .caller = -1,
                                            .socket = -1 };
    struct fl_error error;
    CHECK(fl_folder_create(path, options.max_size, &folder, &error) == 0);
    CHECK(fl_probe_port_open(&options.port) == 0);
    probe = floodline_probe();
    probe->connect(fl_probe_port_setting(&options.port, options.interval).text);
    pthread_t recorder = start_thread(record, &options), workers[THREADS];
    for (long round = 0; round < rounds; round++) {
        for (int i = 0; i < THREADS; i++)
            workers[i] = start_thread(work, NULL);
        for (int i = 0; i < THREADS; i++)
            pthread_join(workers[i], NULL);
        sleep_ms(2);
    }
    eventfd_write(options.stop, 1);
    pthread_join(recorder, NULL);
}

static struct fl_output_ring *output;
static _Atomic long chunks_left;

/* It waits for the reader, as one that is overtaken copies first and checks afterwards: a race by
 * design, which tests/unit/test_output_ring.c covers. */
static void *relay(void *unused)
{
    for (long left; (left = chunks_left);) {
        memset(fl_output_ring_reserve(output), (char)left, FL_OUTPUT_CHUNK_MAX / 4);
        fl_output_ring_publish(output, FL_OUTPUT_CHUNK_MAX / 4, left);
        while (chunks_left == left)
            sleep_ms(0);
    }
    return unused;
}

static void pass_output(long chunks)
{
    static struct fl_output_chunk chunk;
    output = fl_output_ring_create();
    chunks_left = chunks;
    pthread_t writer = start_thread(relay, NULL);
    for (; chunks; chunks_left = --chunks) {
        while (!fl_output_ring_take(output, &chunk))
            sleep_ms(0);
        CHECK(chunk.time == chunks && chunk.bytes[chunk.len - 1] == (char)chunks && !chunk.missed);
    }
    pthread_join(writer, NULL);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    arguments = argv;
    record_threads(argv[1], number_argument());
    pass_output(number_argument());
}
