#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "recorder/member.h"
#include "sources/environment.h"
#include "sources/kernel_log.h"
#include "sources/procfs.h"

static const char stat_text[] =
    "77 (a) b (c) S 12 77 77 0 -1 4194368 100 20 3 1 250 50 7 3 20 0 4 0 9000 8192000 300 "
    "18446744073709551615 4096 8192 140000 0 0 256 0 0 0 0 0 0 17 1 0 0 0 0 0 0 0 0 0 0 0 0 9\n";

static void stat_survives_a_name_with_brackets(void **state)
{
    (void)state;
    struct fl_stat stat;
    assert_true(fl_parse_stat(stat_text, &stat));
    assert_string_equal(stat.comm, "a) b (c");
    assert_int_equal(stat.parent, 12);
    assert_int_equal(stat.child_faults, 21);
    assert_int_equal(stat.cpu_user, 250 * FL_SECOND / sysconf(_SC_CLK_TCK));
    assert_int_equal(stat.threads, 4);
    assert_int_equal(stat.start_ticks, 9000);
    assert_int_equal(stat.wait_status, 9);
    assert_true(stat.forked && stat.dying);
    assert_false(stat.zombie || stat.thread || stat.exiting);
}

static void stat_of_this_process_is_right(void **state)
{
    (void)state;
    struct fl_stat stat;
    assert_true(fl_read_stat(getpid(), &stat));
    assert_int_equal(stat.parent, getppid());
    assert_true(stat.image && !stat.forked && !stat.dying);
}

static void cut_or_scrambled_text_is_never_overrun(void **state)
{
    (void)state;
    uint32_t seed = 1;
    for (size_t len = 0; len < sizeof stat_text; len++) {
        char *text = strndup(stat_text, len);
        struct fl_stat stat;
        struct fl_memory memory;
        if (len < 100)
            assert_false(fl_parse_stat(text, &stat));
        for (int round = 0; len && round < 50; round++) {
            seed = seed * 1664525 + 1013904223;
            text[(seed >> 8) % len] = "9) (-\n"[(seed >> 24) % 6];
            if (fl_parse_stat(text, &stat))
                assert_true(strlen(stat.comm) < sizeof stat.comm);
            assert_false(fl_parse_status(text, &memory));
        }
        free(text);
    }
}

static void missing_fields_are_unknown_not_zero(void **state)
{
    (void)state;
    struct fl_memory memory;
    assert_false(fl_parse_status("Name:\tzombie\nThreads:\t1\n", &memory));
    assert_true(fl_parse_status("Name:\tVmRSS: 9\nVmSize:\t 90 kB\nVmRSS:\t 40 kB\n", &memory));
    assert_int_equal(memory.anon, 40 * FL_KIB);
    assert_int_equal(memory.hwm, FL_UNKNOWN);
    assert_int_equal(fl_proc_number("99999999999999999999"), FL_UNKNOWN);
    assert_int_equal(fl_proc_stall("some avg10=0.00 total=5\nfull total=2\n", "full "), 2000);
}

/* One of five that share 400 MiB, with 10 MiB of its own and a mapped file of 100 MiB. */
static void pss_is_split_on_kernels_that_do_not(void **state)
{
    (void)state;
    struct fl_rollup rollup;
    assert_true(fl_parse_rollup("Rss: 522240 kB\nPss: 194560 kB\nShared_Clean: 0 kB\n"
                                "Shared_Dirty: 409600 kB\nPrivate_Clean: 102400 kB\n"
                                "Private_Dirty: 10240 kB\nAnonymous: 419840 kB\n",
                                &(struct fl_memory){ 0 }, &rollup));
    assert_int_equal(rollup.pss_anon, 90 * FL_MIB);
    assert_int_equal(rollup.pss_shmem, 0);
}

static void only_the_kernels_own_log_lines_count(void **state)
{
    (void)state;
    struct fl_logged_kill kill;
    assert_true(fl_parse_logged_kill("3,9,5,-;Memory cgroup out of memory: Killed process 41 (x) "
                                     "total-vm:9kB, anon-rss:8kB, file-rss:1kB, shmem-rss:2kB",
                                     &kill));
    assert_int_equal(kill.pid, 41);
    assert_int_equal(kill.anon, 8 * FL_KIB);
    assert_true(kill.by_cgroup);
    assert_false(fl_parse_logged_kill("12,9,5,-;Killed process 41 (x)", &kill));
}

static void the_innermost_launcher_gives_the_rank(void **state)
{
    (void)state;
    char *nested[] = { "SLURM_PROCID=1", "RANK=5", "WORLD_SIZE=8", NULL };
    char *batch[] = { "SLURM_JOB_ID=3", "SLURM_PROCID=0", "RANKING=2", "RANK=best", NULL };
    char *task[] = { "SLURM_JOB_ID=3", "SLURM_PROCID=0", "SLURM_STEP_ID=0", NULL };
    assert_int_equal(fl_environment_rank(nested).rank, 5);
    assert_int_equal(fl_environment_rank(nested).world_size, 8);
    assert_int_equal(fl_environment_rank(batch).rank, FL_UNKNOWN);
    assert_int_equal(fl_environment_rank(task).rank, 0);
    assert_true(fl_environment_allowed("SLURM_JOB_ID=3"));
    assert_false(fl_environment_allowed("SLURM_JWT=3"));
    assert_int_equal(
        fl_environment_scheduler((char *[]){ "SLURM_MEM_PER_NODE=0", NULL }).memory_limit,
        FL_UNKNOWN);
}

static void a_process_that_dies_within_a_sample_keeps_its_last_figures(void **state)
{
    (void)state;
    pid_t pid = fork();
    if (pid == 0)
        _exit(pause());
    struct fl_member *member = fl_member_create(pid);
    assert_int_equal(fl_process_open(&member->process, pid, &member->stat), 0);
    fl_member_first_sample(member, NULL);
    struct fl_memory alive = member->memory;

    siginfo_t end;
    kill(pid, SIGKILL);
    assert_int_equal(waitid(P_PID, (id_t)pid, &end, WEXITED | WNOWAIT), 0);
    assert_false(fl_member_sample(member, &(struct fl_session){ 0 }, FL_SECOND, true));
    assert_true(alive.anon > 0);
    assert_memory_equal(&member->memory, &alive, sizeof alive);
    fl_member_free(member);
    waitpid(pid, NULL, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stat_survives_a_name_with_brackets),
        cmocka_unit_test(stat_of_this_process_is_right),
        cmocka_unit_test(cut_or_scrambled_text_is_never_overrun),
        cmocka_unit_test(missing_fields_are_unknown_not_zero),
        cmocka_unit_test(pss_is_split_on_kernels_that_do_not),
        cmocka_unit_test(only_the_kernels_own_log_lines_count),
        cmocka_unit_test(the_innermost_launcher_gives_the_rank),
        cmocka_unit_test(a_process_that_dies_within_a_sample_keeps_its_last_figures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
