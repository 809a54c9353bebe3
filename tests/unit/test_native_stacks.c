#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <alloca.h>
#include <cmocka.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "emulation.h"
#include "sources/native_stacks.h"
#include "sources/procfs.h"
#include "sources/thread_copy.h"

#define FRAME __attribute__((noinline))
#define WAIT_UNTIL(condition)                                                                      \
    for (int naps = 0; !(condition); naps++, usleep(1000))                                         \
    assert_true(naps < 60000)

static struct {
    void *frames[64];
    _Atomic int frame_count;
    _Atomic long turns, signals, interruptions, sent;
    _Atomic pid_t tracer;
    _Atomic bool stop_sending;
} * shared;

static pid_t child;
static struct fl_native_stacks *stacks;
static struct fl_native_call calls[FL_MAX_STACK_DEPTH];
static int signal_while_reading;

static bool read_child(void *context, uint64_t address, void *out, size_t size)
{
    (void)context;
    if (signal_while_reading) {
        shared->tracer = getpid();
        kill(getppid(), signal_while_reading);
        kill(getpid(), signal_while_reading);
    }
    struct iovec to = { out, size }, from = { (void *)address, size }; // NOLINT(*-no-int-to-ptr)
    return process_vm_readv(child, &to, 1, &from, 1, 0) == (ssize_t)size;
}

static long status_of_child(const char *key)
{
    char path[64], text[4096];
    snprintf(path, sizeof path, "/proc/%d/status", child);
    assert_true(fl_read_small(AT_FDCWD, path, text, sizeof text) > 0);
    return strcmp(key, "State:") ? fl_proc_field(text, key) : strstr(text, key)[strlen(key) + 1];
}

static void sleep_on(void)
{
    pause();
}

static void spin(void)
{
    shared->turns++;
}

static void wait_now_and_then(void)
{
    static int events;
    events = events ? events : epoll_create1(0);
    for (int i = 0; i < 3000; i++)
        spin();
    shared->interruptions += epoll_wait(events, &(struct epoll_event){ 0 }, 1, 1) < 0;
}

static volatile size_t unknown_size = 4000;

/* Both have frames that only the frame pointer describes, and the second's is full of the return
 * addresses that backtrace() left. */
FRAME static void inner(void (*work)(void))
{
    volatile char *room = alloca(unknown_size);
    for (room[0] = 1; room[0];)
        work();
}

FRAME static void outer(void (*work)(void))
{
    volatile char *room = alloca(unknown_size);
    shared->frame_count = backtrace(shared->frames, 64);
    inner(work);
    room[0] = 0;
}

static void count_signal(int number)
{
    (void)number;
    shared->signals++;
}

static pid_t fork_for_test(void)
{
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (!pid)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return pid;
}

static void start_child(void (*work)(void))
{
    static const struct fl_space space = { read_child, NULL };
    skip_under_qemu("has neither ptrace nor process_vm_readv");
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (!(child = fork_for_test())) {
        prctl(PR_SET_PTRACER, getppid());
        signal(SIGRTMIN, count_signal);
        outer(work);
    }
    stacks = fl_native_stacks_open(child, &space);
    WAIT_UNTIL(work == sleep_on ? shared->frame_count && status_of_child("State:") == 'S'
                                : shared->turns);
}

static void end_process(pid_t pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

static int end_child(void **state)
{
    (void)state;
    if (child)
        end_process(child);
    fl_native_stacks_close(stacks);
    return 0;
}

/* All the callers of `outer`, and no more inside it than `inner`, the work and one call of its. */
static void assert_is_whole(int count)
{
    int known = shared->frame_count, at = 0;
    while ((uintptr_t)shared->frames[at] - (uintptr_t)outer > 1000)
        at++;
    int extra = count - (known - at);
    assert_in_range(extra, 1, 3);
    for (int i = at + 1; i < known; i++) {
        Dl_info where;
        struct link_map *map;
        assert_true(dladdr1(shared->frames[i], &where, (void **)&map, RTLD_DL_LINKMAP));
        const struct fl_native_call *call = &calls[extra + i - at];
        assert_int_equal(call->offset, (uintptr_t)shared->frames[i] - map->l_addr - 1);
        char *path = realpath(*map->l_name ? map->l_name : "/proc/self/exe", NULL);
        assert_string_equal(call->module->path, path);
        free(path);
    }
}

static void a_waiting_thread_is_read_without_waking_it(void **state)
{
    (void)state;
    start_child(sleep_on);
    long switches = status_of_child("voluntary_ctxt_switches:");
    for (int i = 0; i < 3; i++)
        assert_is_whole(fl_native_stacks_read(stacks, child, true, calls));
    assert_int_equal(status_of_child("voluntary_ctxt_switches:"), switches);
}

static void a_running_thread_is_read_only_if_it_may_be_paused(void **state)
{
    (void)state;
    start_child(spin);
    assert_int_equal(fl_native_stacks_read(stacks, child, false, calls), -EBUSY);
    for (int i = 0; i < 20; i++)
        assert_is_whole(fl_native_stacks_read(stacks, child, true, calls));
    assert_int_equal(waitpid(-1, NULL, WNOHANG | WUNTRACED | WCONTINUED | __WALL), 0);
    assert_int_equal(status_of_child("TracerPid:"), 0);
}

static void no_signal_is_lost_or_added(void **state)
{
    (void)state;
    start_child(spin);
    pid_t sender = fork_for_test();
    if (!sender) {
        for (; !shared->stop_sending; usleep(20))
            for (int i = 0; i < 20 && shared->sent - shared->signals < 100; i++)
                shared->sent += !sigqueue(child, SIGRTMIN, (union sigval){ 0 });
        _exit(0);
    }
    for (int i = 0; i < 300; i++)
        fl_native_stacks_read(stacks, child, true, calls);
    shared->stop_sending = true;
    waitpid(sender, NULL, 0);
    long turns = shared->turns;
    WAIT_UNTIL(shared->turns > turns + 1);
    assert_int_equal(shared->signals, shared->sent);
}

static void a_wait_that_is_just_beginning_is_not_cut_short(void **state)
{
    (void)state;
    start_child(wait_now_and_then);
#if !defined(__x86_64__)
    print_message("Skipped: only x86-64 lets a tracer restart a wait\n");
    skip();
#endif
    /* Pausing it whatever its state meets it in the wait nearly every time. */
    static struct fl_thread_copy copy;
    for (int i = 0; i < 100; i++)
        assert_int_equal(
            fl_copy_running_thread(child, &(struct fl_space){ read_child, NULL }, &copy), 0);
    assert_int_equal(shared->interruptions, 0);
}

static void job_control_is_undisturbed(void **state)
{
    (void)state;
    start_child(spin);
    for (int i = 0, status; i < 30; i++) {
        kill(child, SIGSTOP);
        assert_true(fl_native_stacks_read(stacks, child, true, calls) > 0);
        assert_true(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
        assert_true(fl_native_stacks_read(stacks, child, true, calls) > 0);
        WAIT_UNTIL(status_of_child("State:") == 'T');
        kill(child, SIGCONT);
        assert_true(waitpid(child, &status, WCONTINUED) == child && WIFCONTINUED(status));
    }
}

static void the_thread_goes_on_when_its_reader_is_stopped_or_killed(void **state)
{
    (void)state;
    start_child(spin);
    for (int i = 0; i < 2; i++) {
        shared->tracer = 0;
        pid_t reader = fork_for_test();
        if (!reader) {
            signal_while_reading = i ? SIGKILL : SIGSTOP;
            _exit(fl_native_stacks_read(stacks, child, true, calls));
        }
        WAIT_UNTIL(shared->tracer);
        long turns = shared->turns;
        WAIT_UNTIL(shared->turns > turns && !status_of_child("TracerPid:"));
        end_process(reader);
    }
}

static void failures_have_clear_reasons(void **state)
{
    (void)state;
    start_child(spin);
    assert_int_equal(ptrace(PTRACE_SEIZE, child, 0, 0), 0);
    assert_int_equal(fl_native_stacks_read(stacks, child, true, calls), -EPERM);
    pid_t ended = child;
    end_process(child);
    child = 0;
    assert_int_equal(fl_native_stacks_read(stacks, ended, true, calls), -ESRCH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_waiting_thread_is_read_without_waking_it, end_child),
        cmocka_unit_test_teardown(a_running_thread_is_read_only_if_it_may_be_paused, end_child),
        cmocka_unit_test_teardown(no_signal_is_lost_or_added, end_child),
        cmocka_unit_test_teardown(a_wait_that_is_just_beginning_is_not_cut_short, end_child),
        cmocka_unit_test_teardown(job_control_is_undisturbed, end_child),
        cmocka_unit_test_teardown(the_thread_goes_on_when_its_reader_is_stopped_or_killed,
                                  end_child),
        cmocka_unit_test_teardown(failures_have_clear_reasons, end_child),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
