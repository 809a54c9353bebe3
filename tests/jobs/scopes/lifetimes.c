/* Threads and processes that come and go. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "cases.h"

static pthread_key_t late_key;

static void late_destructor(void *name)
{
    repeat(name, 1);
}

static void *brief_thread(void *unused)
{
    pthread_setspecific(late_key, "in destructor");
    floodline_begin("left open");
    repeat("work", 100);
    return unused;
}

static void threads(void)
{
    pthread_key_create(&late_key, late_destructor);
    for (int wave = 0; wave < 50; wave++) {
        pthread_t started[8];
        for (size_t i = 0; i < FL_COUNT(started); i++)
            started[i] = start_thread(brief_thread, NULL);
        for (size_t i = 0; i < FL_COUNT(started); i++)
            pthread_join(started[i], NULL);
    }
    CHECK(shared_mappings() <= 1 + 8);
}

static pthread_barrier_t all_there;

static void *crowded_thread(void *unused)
{
    FLOODLINE_SCOPE("waiting");
    repeat("work", 1000);
    pthread_barrier_wait(&all_there);
    pause();
    return unused;
}

static void crowd(void)
{
    pthread_barrier_init(&all_there, NULL, number_argument() + 1);
    for (long i = number_argument(); i > 0; i--)
        start_thread(crowded_thread, NULL);
    pthread_barrier_wait(&all_there);
    raise(SIGKILL);
}

static void *cancelled_thread(void *passed)
{
    pthread_cancel(pthread_self());
    repeat("work", 50000);
    *(bool *)passed = true;
    pthread_testcancel();
    return NULL;
}

static void cancelled(void)
{
    bool passed = false;
    in_thread(cancelled_thread, &passed);
    CHECK(passed);
}

static void fork_inside_scopes(pid_t (*make_child)(void))
{
    repeat("both", 10);
    pid_t child;
    {
        FLOODLINE_SCOPE("inherited");
        floodline_begin("inherited too");
        child = make_child();
        if (child == 0)
            CHECK(shared_mappings() == 0);
        repeat("both", 1000);
        floodline_end();
        if (child == 0)
            floodline_begin("child's own");
    }
    if (child == 0)
        _exit(0);
    await_success(child);
    printf("%d\n", child);
}

static void forked(void)
{
    fork_inside_scopes(fork);
}

static pid_t fork_without_handlers(void)
{
    return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

static void cloned(void)
{
    fork_inside_scopes(fork_without_handlers);
}

static atomic_bool forks_done;

static void *define_for_ever(void *unused)
{
    for (long i = 0; !forks_done; i++) {
        /* Out of order, which takes the lock. */
        char name[32];
        snprintf(name, sizeof name, "busy %ld", i % 500);
        floodline_begin(name);
        FLOODLINE_SCOPE("above");
        floodline_end();
    }
    return unused;
}

static void fork_storm(void)
{
    pthread_t thread = start_thread(define_for_ever, NULL);
    for (int i = 0; i < 40; i++) {
        pid_t child = fork();
        if (child == 0) {
            repeat("child", 10);
            _exit(0);
        }
        await_success(child);
    }
    forks_done = true;
    pthread_join(thread, NULL);
}

static bool can_pass_a_descriptor(void)
{
    int pair[2];
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0);
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = { .bytes = "" };
    control.header = (struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
    struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof control };
    return sendmsg(pair[0], &message, 0) == 0;
}

/* Many children hand over memory; then it passes its standard input, as a data loader might. */
static void passing(void)
{
    CHECK(geteuid() != 0 || setuid(65534) == 0); /* root has no limit */
    hand_to_test("ready");
    for (long i = number_argument(); i > 0; i--) {
        pid_t child = fork();
        if (child == 0) {
            repeat("child", 1);
            _exit(0);
        }
        await_success(child);
    }
    hand_to_test(can_pass_a_descriptor() ? "passed" : "refused");
}

static void executed(void)
{
    long left = number_argument();
    repeat("image", 100);
    if (!left)
        return;
    char fewer[32];
    snprintf(fewer, sizeof fewer, "%ld", left - 1);
    execl(arguments[0], arguments[0], arguments[1], fewer, NULL);
    err(1, "exec");
}

static void vforked(void)
{
    pid_t child = vfork(); // NOLINT
    if (child == 0) {
        repeat("borrowed", 1); // NOLINT
        execl(arguments[0], arguments[0], "exec", "0", NULL);
        _exit(1);
    }
    await_success(child);
    floodline_begin("parent's own");
    printf("%d\n", getpid());
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        { "threads", threads }, { "crowd", crowd },   { "cancelled", cancelled },
        { "fork", forked },     { "clone", cloned },  { "fork-storm", fork_storm },
        { "exec", executed },   { "vfork", vforked }, { "passing", passing },
    };
    (void)argc;
    return run_case(cases, FL_COUNT(cases), argv);
}
