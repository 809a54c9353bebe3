#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "launch/membership.h"
#include "recording/folder.h"
#include "recording/names.h"
#include "sources/launch_commands.h"

#define STEP "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_NTASKS=4 "
#define OMPI "OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_RANK="
#define TORCH "TORCHELASTIC_RUN_ID=none WORLD_SIZE=4 MASTER_ADDR=a "

struct words {
    char text[512], *items[32];
};

static char **split(struct words *words, const char *text)
{
    *words = (struct words){ 0 };
    snprintf(words->text, sizeof words->text, "%s", text);
    char *rest = words->text;
    for (size_t i = 0; (words->items[i] = strtok_r(rest, " ", &rest));)
        i++;
    return words->items;
}

/* The texts in it are not to be read. */
static struct fl_membership find(const char *environment, const char *command)
{
    struct words variables, argv;
    struct fl_membership found;
    struct fl_error error;
    const struct fl_stated_identity none = { NULL, FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN };
    assert_int_equal(fl_membership_find(split(&variables, environment), split(&argv, command),
                                        &none, &found, &error),
                     0);
    return found;
}

static void each_launcher_gives_a_rank_and_a_seat(void **state)
{
    (void)state;
    static const struct {
        const char *environment;
        int64_t rank, local_rank, world_size;
        bool shared;
    } cases[] = {
        { STEP "SLURM_PROCID=3 SLURM_LOCALID=1", 3, 1, 4, true },
        { STEP "SLURM_PROCID=3 SLURM_LOCALID=1 PMI_RANK=3 PMI_SIZE=4", 3, 1, 4, true },
        { STEP "SLURM_PROCID=3 SLURM_LOCALID=1 RANK=16", 3, 1, 4, true },
        { STEP "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", 0, FL_UNKNOWN, 1, false },
        { STEP "SLURM_PROCID=0 SLURM_PTY_PORT=9", FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN, false },
        { "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_STEP_ID=4294967290", FL_UNKNOWN, FL_UNKNOWN,
          FL_UNKNOWN, false },
        { STEP "SLURM_PROCID=1 " OMPI "2", 2, FL_UNKNOWN, 4, true },
        { STEP "SLURM_PROCID=1 " TORCH "RANK=2 LOCAL_RANK=0", 2, 0, 4, true },
        { "PMI_RANK=2 PMI_SIZE=3 MPI_LOCALRANKID=0", 2, 0, 3, true },
        { "PALS_APID=x PALS_RANKID=5 PALS_LOCAL_RANKID=1", 5, 1, FL_UNKNOWN, true },
        { "PBS_JOBID=1.s PBS_TASKNUM=1 PBS_VNODENUM=0 PBS_NP=4", FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN,
          false },
        { "PBS_JOBID=1.s PBS_TASKNUM=2 PBS_VNODENUM=0 PBS_NP=4", 0, FL_UNKNOWN, 4, true },
        { "PBS_JOBID=1.s PBS_TASKNUM=4000000A PBS_NODENUM=1", FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN,
          true },
        { "RANK=16", 16, FL_UNKNOWN, FL_UNKNOWN, false },
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        struct fl_membership found = find(cases[i].environment, "app");
        if (found.rank.rank != cases[i].rank || found.rank.local_rank != cases[i].local_rank ||
            found.rank.world_size != cases[i].world_size || found.shared != cases[i].shared ||
            (found.shared && found.meeting.seat != fl_or(cases[i].rank, FL_ANY_SEAT)))
            fail_msg("%s", cases[i].environment);
    }
    assert_int_equal(
        find(STEP "SLURM_PROCID=3 SLURM_STEP_TASKS_PER_NODE=4(x2),3 SLURM_NODEID=2", "app")
            .local_tasks,
        3);
}

static void only_the_tasks_of_one_launch_have_one_key(void **state)
{
    (void)state;
    static const struct {
        const char *environment, *command;
    } launches[][2] = {
        { { STEP "SLURM_PROCID=0", "a" }, { STEP "SLURM_PROCID=1", "b" } },
        { { "SLURM_STEP_ID=1 " STEP "SLURM_PROCID=0", "a" },
          { "SLURM_STEP_ID=1 " STEP "SLURM_PROCID=1", "torchrun --nnodes 4 a" } },
        { { "SLURM_RESTART_COUNT=1 " STEP "SLURM_PROCID=0", "a" },
          { "SLURM_RESTART_COUNT=1 " STEP "SLURM_PROCID=1", "a" } },
        { { OMPI "0 PMIX_NAMESPACE=1", "a" },
          { OMPI "1 PMIX_NAMESPACE=1 " STEP "SLURM_PROCID=1", "a" } },
        { { OMPI "0 PMIX_NAMESPACE=2", "a" }, { OMPI "1 PMIX_NAMESPACE=2", "a" } },
        { { TORCH "RANK=0 MASTER_PORT=1", "a" }, { TORCH "RANK=3 MASTER_PORT=1", "a" } },
        { { TORCH "RANK=0 MASTER_PORT=2", "a" }, { TORCH "RANK=3 MASTER_PORT=2", "a" } },
        { { "", "torchrun --nnodes=2 --master-addr h --node_rank 0 a --nnodes 3" },
          { "PET_NNODES=2 PET_NODE_RANK=1 RANK=1 WORLD_SIZE=2",
            "python -u -m torch.distributed.run --no-python --master_addr=h a" } },
        { { "", "torchrun --nnodes 1:2 --rdzv-backend c10d --rdzv-id x a" },
          { "", "env A=1 /bin/torchrun --rdzv_id=x --rdzv-backend c10d --nnodes 1:2 a" } },
    };
    uint64_t keys[FL_COUNT(launches)];
    for (size_t i = 0; i < FL_COUNT(launches); i++) {
        struct fl_membership one = find(launches[i][0].environment, launches[i][0].command);
        struct fl_membership two = find(launches[i][1].environment, launches[i][1].command);
        assert_true(one.shared && two.shared);
        assert_int_equal(one.meeting.key, two.meeting.key);
        assert_string_equal(one.meeting.name, two.meeting.name);
        assert_true(one.meeting.seat != two.meeting.seat || one.meeting.seat == FL_ANY_SEAT);
        keys[i] = one.meeting.key;
        for (size_t earlier = 0; earlier < i; earlier++)
            assert_int_not_equal(keys[earlier], keys[i]);
    }
}

static void the_programs_after_a_launchers_options_are_found(void **state)
{
    (void)state;
    static const char *const commands[] = {
        "srun -N2 -lK -n 4 --mem 1G --exclusive --gres=gpu:1 -ul -J name APP -n 2 x",
        "time -p srun -n1 : -n 2 APP",
        "srun -n1 APP a : --label APP",
        "mpirun --mca btl self -x A -np 2 --oversubscribe --map-by node APP",
        "/opt/mpiexec.hydra -genv A 1 -env B=2 -l -ppn 2 --unknown 4 APP 3 : -n 1 APP",
        "aprun -n 4 -cc depth -b APP",
        "jsrun -n4 -a 1 --bind rs APP",
        "ibrun -n 4 -o 0 APP",
        "pbsdsh -u -- APP",
        "srun --multi-prog tasks.conf",
        "mpirun --version",
        "mpirun -n",
        "sbatch -N2 job.sh",
    };
    for (size_t i = 0; i < FL_COUNT(commands); i++) {
        struct words words;
        struct fl_launch_command launcher;
        char **argv = split(&words, commands[i]);
        assert_true(fl_launch_command(argv, &launcher));
        size_t found = 0;
        for (size_t at = 0; argv[at]; at++)
            if (strcmp(argv[at], "APP") == 0 &&
                (found = fl_next_launched(&launcher, argv, found)) != at)
                fail_msg("%s", commands[i]);
        assert_int_equal(fl_next_launched(&launcher, argv, found), 0);
    }
    struct fl_launch_command launcher;
    assert_false(fl_launch_command((char *[]){ "srun.py", NULL }, &launcher));
    assert_false(fl_launch_command((char *[]){ "python", "-c", NULL }, &launcher));
}

static char recording[64];

static int make_recording(void **state)
{
    (void)state;
    snprintf(recording, sizeof recording, "/tmp/floodline-test-XXXXXX");
    return !mkdtemp(recording);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

static int remove_recording(void **state)
{
    (void)state;
    return nftw(recording, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static struct fl_folder attend(int64_t seat, int64_t linger)
{
    struct fl_folder folder;
    struct fl_error error;
    const struct fl_meeting meeting = { .key = 1, .seat = seat, .seats = 200, .linger = linger };
    assert_int_equal(fl_folder_join(recording, &meeting, &folder, &error), 0);
    return folder;
}

static void racing_tasks_that_come_twice_make_two_runs(void **state)
{
    (void)state;
    enum {
        TASKS = 100
    };
    int gate[2];
    assert_int_equal(pipe(gate), 0);
    for (int seat = 0; seat < TASKS; seat++) {
        if (fork())
            continue;
        close(gate[1]);
        ssize_t len = read(gate[0], &(char){ 0 }, 1);
        struct fl_folder first = attend(seat, FL_NEVER);
        fl_meeting_leave(&first);
        struct fl_folder second = attend(seat, FL_NEVER);
        fl_meeting_leave(&second);
        _exit(len || strcmp(first.run_id, second.run_id) >= 0);
    }
    close(gate[0]);
    close(gate[1]);
    for (int status; wait(&status) > 0;)
        assert_int_equal(status, 0);
    for (int turn = 0; turn < 3; turn++) {
        struct fl_folder late = attend(TASKS, FL_NEVER);
        fl_meeting_leave(&late);
        assert_int_equal(late.joined, turn < 2);
        assert_int_equal(fl_meeting_attendance(late.fd).ended, turn < 2 ? TASKS + 1 : 1);
        close(late.fd);
    }
}

static void age(const struct fl_folder *folder, time_t seconds)
{
    const struct timespec then = { .tv_sec = time(NULL) - seconds };
    assert_int_equal(utimensat(folder->fd, "tasks", (struct timespec[]){ then, then }, 0), 0);
}

static void a_key_that_is_used_again_later_begins_a_new_run(void **state)
{
    (void)state;
    const int64_t linger = 60 * FL_SECOND;
    struct fl_folder ended = attend(0, linger);
    fl_meeting_leave(&ended);
    struct fl_folder soon = attend(1, linger);
    assert_string_equal(soon.run_id, ended.run_id);
    fl_meeting_leave(&soon);
    age(&ended, 70);
    struct fl_folder killed = attend(2, linger);
    assert_false(killed.joined);
    age(&killed, 3600);
    struct fl_folder waiting = attend(3, linger);
    assert_false(waiting.joined);

    struct fl_error error;
    assert_int_equal(fl_folder_add_stream(&waiting, FL_MIB, &error), 0);
    age(&waiting, 3600);
    struct fl_folder awaited = attend(4, linger);
    assert_string_equal(awaited.run_id, waiting.run_id);
    assert_int_equal(fl_folder_add_stream(&awaited, FL_MIB, &error), 0);
    assert_string_not_equal(awaited.stream, waiting.stream);
}

static void a_task_finds_its_turn_after_many_and_knows_if_it_was_alone(void **state)
{
    (void)state;
    enum {
        TURNS = 21
    };
    static struct fl_folder first[TURNS];
    for (int seat = 0; seat < 2; seat++) {
        for (int turn = 0; turn < TURNS; turn++) {
            struct fl_folder folder = attend(seat, FL_NEVER);
            fl_meeting_leave(&folder);
            close(folder.fd);
            first[turn] = seat ? first[turn] : folder;
            assert_string_equal(folder.run_id, first[turn].run_id);
            assert_int_equal(folder.joined, seat);
            assert_int_equal(folder.alone_before, turn && !seat);
        }
    }
    struct fl_folder next = attend(0, FL_NEVER);
    assert_false(next.joined || next.alone_before);
}

static void unnumbered_tasks_fill_every_seat_before_the_next_run(void **state)
{
    (void)state;
    for (int task = 0; task <= 200; task++) {
        struct fl_folder folder = attend(FL_ANY_SEAT, 60 * FL_SECOND);
        assert_int_equal(folder.joined, task % 200 != 0);
        close(folder.fd);
    }
}

static void a_closed_stream_is_no_sign_of_life(void **state)
{
    (void)state;
    struct fl_folder folder = attend(0, FL_NEVER);
    struct fl_error error;
    int64_t since = fl_meeting_time(&folder) - 60 * FL_SECOND;
    assert_int_equal(fl_folder_add_stream(&folder, FL_MIB, &error), 0);
    assert_true(fl_meeting_has_pulse(&folder, since));
    assert_int_equal(renameat(folder.fd, fl_file_name(folder.stream, FL_FILE_TAIL, 0).text,
                              folder.fd, fl_file_name(folder.stream, FL_FILE_SEGMENT, 1).text),
                     0);
    assert_false(fl_meeting_has_pulse(&folder, since));
}

static void a_new_run_sorts_after_one_from_a_clock_that_was_ahead(void **state)
{
    (void)state;
    char ahead[128];
    snprintf(ahead, sizeof ahead, "%s/21000101-000000-999999", recording);
    assert_int_equal(mkdir(ahead, 0700), 0);
    assert_string_equal(attend(0, FL_NEVER).run_id, "21000101-000001-000000");
}

#define WITH_RECORDING(test) cmocka_unit_test_setup_teardown(test, make_recording, remove_recording)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_launcher_gives_a_rank_and_a_seat),
        cmocka_unit_test(only_the_tasks_of_one_launch_have_one_key),
        cmocka_unit_test(the_programs_after_a_launchers_options_are_found),
        WITH_RECORDING(racing_tasks_that_come_twice_make_two_runs),
        WITH_RECORDING(a_key_that_is_used_again_later_begins_a_new_run),
        WITH_RECORDING(a_task_finds_its_turn_after_many_and_knows_if_it_was_alone),
        WITH_RECORDING(unnumbered_tasks_fill_every_seat_before_the_next_run),
        WITH_RECORDING(a_closed_stream_is_no_sign_of_life),
        WITH_RECORDING(a_new_run_sorts_after_one_from_a_clock_that_was_ahead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
