/* What only the table of probe.h offers, as the Python extension and the NVTX library use it. */
#include <signal.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/units.h"
#include "cases.h"
#include "probe/probe.h"
#include "recording/ring.h"

static const struct fl_probe *probe;
static const struct fl_probe_details unknown = {
    FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN, .duration = FL_UNKNOWN,
};

static uint32_t id(const char *name, const char *stage)
{
    return probe->define(&(struct fl_scope){ .name = name, .stage = stage });
}

static fl_token begin(const char *name)
{
    return probe->begin(id(name, NULL));
}

/* Scopes end in any order, some too briefly to be kept. Prints how many spans there are. */
static void shuffled(void)
{
    static const char *const names[] = { "a", "b", "c", "d", "e" };
    static const char *const stages[] = { NULL, NULL, "gpu", "gpu", "io" };
    srand(number_argument());
    fl_token root = probe->begin(id("root", "all")), open[12];
    size_t count = 0, spans = 1;
    for (int step = 0; step < 30000 || count; step++) {
        if (step < 30000 && count < FL_COUNT(open) && (!count || rand() % 2)) {
            size_t which = rand() % FL_COUNT(names);
            open[count++] = probe->begin(id(names[which], stages[which]));
            continue;
        }
        size_t at = rand() % 3 ? count - 1 : rand() % count;
        fl_token token = open[at];
        memmove(open + at, open + at + 1, (--count - at) * sizeof *open);
        bool cancelled = rand() % 8 == 0;
        probe->end_unless_shorter(token, cancelled ? INT64_MAX : 0);
        spans += !cancelled;
        if (rand() % 8 == 0)
            probe->end(token);
    }
    probe->end(root);
    printf("%zu\n", spans);
}

/* Defines names of the given length until there is no room, and prints how many there were. */
static void many_names(void)
{
    int length = (int)number_argument(), defined = 0;
    char name[FL_MAX_NAME];
    for (uint32_t last = 0, next = 1; next != last; defined++) {
        snprintf(name, sizeof name, "%0*d", length, defined);
        last = defined ? next : 0;
        next = id(name, NULL);
    }
    defined -= 2;
    for (int i = defined - 1; i < defined + 3; i++) {
        snprintf(name, sizeof name, "%0*d", length, i);
        probe->end(begin(name));
    }
    printf("%d\n", defined);
}

static void overlapping(void)
{
    fl_token older = begin("link");
    for (int i = 1; i < 3 * FL_MAX_DEPTH; i++) {
        fl_token newer = begin("link");
        probe->end(older);
        older = newer;
    }
    probe->end(older);
}

static void *end_token(void *token)
{
    probe->end(*(fl_token *)token);
    return NULL;
}

static void *begin_and_leave(void *token)
{
    *(fl_token *)token = begin("orphan");
    return NULL;
}

enum {
    PASSED = 3 * FL_MAX_DEPTH,
    AT_ONCE = 256,
};
static _Atomic fl_token passed[PASSED];

static void *end_passed(void *unused)
{
    for (int i = 0; i < PASSED; i++) {
        while (!passed[i])
            usleep(50);
        probe->end(passed[i]);
        passed[i] = 0;
    }
    return unused;
}

static void across_threads(void)
{
    fl_token token;
    in_thread(begin_and_leave, &token);
    probe->end(token);

    pthread_t ender = start_thread(end_passed, NULL);
    for (int i = 0; i < PASSED; i++) {
        while (i >= AT_ONCE && passed[i - AT_ONCE])
            usleep(50);
        passed[i] = begin("passed");
        repeat("between", 3);
    }
    pthread_join(ender, NULL);

    token = begin("ended while its thread sleeps");
    in_thread(end_token, &token);
    raise(SIGKILL);
}

static void stages(void)
{
    fl_token step = probe->begin(id("step", "gpu"));
    fl_token call = begin("call");
    fl_token load = probe->begin(id("load", "io"));
    sleep_ms(10);
    probe->end(load);
    fl_token kernel = probe->begin(id("kernel", "gpu"));
    sleep_ms(10);
    probe->end(kernel);
    fl_token dropped = begin("dropped");
    sleep_ms(10);
    probe->end_unless_shorter(dropped, 100 * FL_SECOND);
    probe->end_unless_shorter(call, FL_MILLISECOND);
    probe->end(step);
}

static void details(void)
{
    static const char metadata[] = "sshape\0002x3\0ibatch\00032";
    struct fl_probe_details told = unknown;
    told.retained = 1000;
    told.peak = 5000;
    told.error = "ValueError: no";
    told.metadata = metadata;
    told.metadata_size = sizeof metadata;
    told.duration = 2 * FL_SECOND;
    /* Enough to meet the ends of several chunks. */
    for (int i = 0; i < 2000; i++)
        probe->end_with(begin("told"), &told);

    static char large[3 * FL_MAX_NOTE] = "ikept\0001\0scut";
    memset(large + 13, 'x', sizeof large - 14);
    told = unknown;
    told.error = large + 13;
    told.metadata = large;
    told.metadata_size = sizeof large;
    probe->end_with(begin("large"), &told);
    probe->drop(6);
}

static void *finish_range(void *range)
{
    probe->finish(range, 0, 0, 0, NULL);
    return NULL;
}

static void ranges(void)
{
    static struct fl_range many[FL_MAX_RANGES + 10], range;
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < FL_COUNT(many); i++)
            probe->start(&many[i], id("many", NULL));
        for (size_t i = 0; i < FL_COUNT(many); i++)
            finish_range(&many[i]);
    }
    finish_range(&range);
    probe->start(&range, id("moved", NULL));
    in_thread(finish_range, &range);
    finish_range(&range);

    int64_t before, after, staged;
    fl_token loop = begin("loop");
    probe->start(&range, id("task", NULL));
    probe->inner_so_far(&before, &staged);
    fl_token call = begin("call");
    sleep_ms(10);
    probe->end(call);
    probe->inner_so_far(&after, &staged);
    sleep_ms(10);
    probe->finish(&range, after - before, 0, 0, NULL);
    probe->charge(10 * FL_MILLISECOND, false);
    probe->end(loop);

    probe->start(&range, id("pending", NULL));
    pid_t child = fork();
    if (child == 0) {
        finish_range(&range);
        _exit(0);
    }
    await_success(child);
}

static pthread_barrier_t turn;

static void *follow_connections(void *unused)
{
    for (int i = 0; i < 3; i++) {
        pthread_barrier_wait(&turn);
        repeat("follower", 1 << i);
        pthread_barrier_wait(&turn);
    }
    return unused;
}

static void let_follow(void)
{
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
}

static void reconnected(void)
{
    pthread_barrier_init(&turn, NULL, 2);
    pthread_t follower = start_thread(follow_connections, NULL);
    uint32_t kept = id("kept", NULL);
    let_follow();
    probe->connect(NULL);
    CHECK(!*probe->listeners && !probe->begin(kept));
    let_follow();
    probe->connect(getenv(FL_PROBE_VARIABLE));
    fl_token stale = begin("stale");
    probe->connect(getenv(FL_PROBE_VARIABLE));
    let_follow();
    fl_token token = probe->begin(kept);
    probe->end(stale);
    sleep_ms(10);
    probe->end(token);
    pthread_join(follower, NULL);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        { "shuffled", shuffled },       { "many-names", many_names },
        { "overlapping", overlapping }, { "across-threads", across_threads },
        { "stages", stages },           { "details", details },
        { "ranges", ranges },           { "reconnected", reconnected },
    };
    (void)argc;
    probe = floodline_probe();
    return run_case(cases, FL_COUNT(cases), argv);
}
