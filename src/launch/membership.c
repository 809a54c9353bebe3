#include "launch/membership.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "recording/dictionary.h"
#include "sources/launch_commands.h"
#include "sources/launchers.h"
#include "sources/procfs.h"

/* A launcher starts its tasks together, but one with little to do may end before the last begins.
 */
#define LAUNCHER_LINGER (10 * FL_SECOND)
#define BY_HAND_LINGER (60 * FL_SECOND)
#define MOST_ANCESTORS 16

/* Each function that recognises a launch fills this in. */
struct search {
    char *const *environment;
    struct fl_membership *membership;
};

static const char *get(const struct search *search, const char *name)
{
    return fl_environment_get(search->environment, name);
}

static void add_to_key(const struct search *search, const char *text)
{
    uint64_t *key = &search->membership->meeting.key;
    for (; text && *text; text++)
        *key = fl_hash_step(*key, (unsigned char)*text);
    *key = fl_hash_step(*key + 1, 0);
}

static void add_variables(const struct search *search, const char *const *names)
{
    for (; *names; names++)
        add_to_key(search, get(search, *names));
}
#define ADD_VARIABLES(search, ...) add_variables(search, (const char *const[]){ __VA_ARGS__, NULL })

/* Only what every task has may go into the name. */
static void name_launch(const struct search *search, const char *kind, const char *id)
{
    struct fl_meeting *meeting = &search->membership->meeting;
    bool has_id = id && *id && strcmp(id, "none") != 0;
    snprintf(meeting->name, sizeof meeting->name, "%s%s%.64s", kind, *kind && has_id ? "-" : "",
             has_id ? id : "");
    for (char *c = meeting->name; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr(".-", *c))
            *c = '_';
}

static void name_by_key(const struct search *search, const char *kind)
{
    char id[16];
    snprintf(id, sizeof id, "%08" PRIx32, (uint32_t)search->membership->meeting.key);
    name_launch(search, kind, id);
}

/* False for the only task of its launch, which has nobody to meet. */
static bool begin(const struct search *search, const char *launcher, struct fl_rank rank,
                  int64_t linger)
{
    if (rank.world_size == 1)
        return false;
    search->membership->launcher = launcher;
    search->membership->meeting = (struct fl_meeting){
        .key = (uint64_t)rank.world_size,
        .seat = fl_or(rank.rank, FL_ANY_SEAT),
        .seats = fl_or(rank.world_size, FL_MOST_RANKS),
        .expected = fl_or(rank.world_size, 0),
        .linger = linger,
    };
    add_to_key(search, launcher);
    return true;
}

static bool begin_as(const struct search *search, int kind, const char *launcher, int64_t linger)
{
    struct fl_rank rank = fl_environment_rank_by(search->environment, kind);
    return rank.rank != FL_UNKNOWN && begin(search, launcher, rank, linger);
}

static void count_local_tasks(const struct search *search, const char *name)
{
    const char *count = get(search, name);
    if (count)
        search->membership->local_tasks = fl_proc_number(count);
}

/* Slurm lists each node's tasks as in "4(x2),3". */
static void count_slurm_tasks(const struct search *search)
{
    const char *counts = get(search, "SLURM_STEP_TASKS_PER_NODE"),
               *id = get(search, "SLURM_NODEID");
    int64_t node = id ? fl_proc_number(id) : FL_UNKNOWN;
    while (counts && node >= 0) {
        const char *end = counts + strspn(counts, "0123456789");
        search->membership->local_tasks = fl_proc_number(counts);
        node -= fl_starts_with(end, "(x") ? fl_max(1, fl_proc_number(end + 2)) : 1;
        counts = strchr(end, ',');
        counts = counts ? counts + 1 : NULL;
    }
    if (node >= 0)
        search->membership->local_tasks = FL_UNKNOWN;
}

/* The same address and port serve job after job. */
static void add_allocation(const struct search *search)
{
    ADD_VARIABLES(search, "SLURM_JOB_ID", "SLURM_RESTART_COUNT");
}

static bool is_loopback(const char *address)
{
    return strcmp(address, "localhost") == 0 || fl_starts_with(address, "127.") ||
           strcmp(address, "::1") == 0;
}

static bool is_torch_worker(const struct search *search)
{
    /* Alone, RANK may as well be that of a matrix. */
    if (!get(search, "WORLD_SIZE") ||
        !begin_as(search, FL_BY_TORCHRUN, "torchrun", LAUNCHER_LINGER))
        return false;
    ADD_VARIABLES(search, "TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT");
    add_allocation(search);
    count_local_tasks(search, "LOCAL_WORLD_SIZE");
    const char *nodes = get(search, "GROUP_WORLD_SIZE"), *master = get(search, "MASTER_ADDR");
    bool one_host = (nodes && strcmp(nodes, "1") == 0) || (master && is_loopback(master));
    char host[HOST_NAME_MAX + 1] = "";
    if (one_host && gethostname(host, sizeof host - 1) == 0)
        add_to_key(search, host); /* "localhost" is another launch on each */
    name_launch(search, "torchrun", get(search, "TORCHELASTIC_RUN_ID"));
    return true;
}

static bool is_torchrun_task(const struct search *search)
{
    return get(search, "TORCHELASTIC_RUN_ID") && is_torch_worker(search);
}

static bool is_open_mpi_task(const struct search *search)
{
    static const char random_key[] = "OMPI_MCA_orte_precondition_transports";
    if (!begin_as(search, FL_BY_OPEN_MPI, "mpirun",
                  get(search, random_key) ? FL_NEVER : LAUNCHER_LINGER))
        return false;
    count_local_tasks(search, "OMPI_COMM_WORLD_LOCAL_SIZE");
    ADD_VARIABLES(search, random_key, "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid");
    name_by_key(search, "mpi");
    return true;
}

/* Hydra puts nothing that names a launch into the environment, but tells its proxy on each host
 * where mpiexec listens. */
static void add_hydra_address(const struct search *search)
{
    static const char option[] = "\0--control-port";
    struct fl_buffer words = { 0 };
    struct fl_stat stat = { .parent = getppid() };
    const char *found = NULL;
    for (int i = 0; i < MOST_ANCESTORS && !found; i++) {
        char path[32];
        snprintf(path, sizeof path, "/proc/%d/cmdline", stat.parent);
        fl_buffer_clear(&words);
        if (!fl_read_stat(stat.parent, &stat))
            break;
        if (fl_starts_with(stat.comm, "hydra_") && !fl_read_file(AT_FDCWD, path, &words, FL_KIB))
            found = memmem(fl_buffer_text(&words), words.len, option, sizeof option);
    }
    add_to_key(search, found ? found + sizeof option : NULL);
    fl_buffer_free(&words);
}

static bool is_hydra_task(const struct search *search)
{
    if (!get(search, "MPI_LOCALRANKID") || !begin_as(search, FL_BY_PMI, "mpiexec", LAUNCHER_LINGER))
        return false;
    ADD_VARIABLES(search, "I_MPI_HYDRA_UUID");
    add_hydra_address(search);
    count_local_tasks(search, "MPI_LOCALNRANKS");
    name_by_key(search, "mpi");
    return true;
}

static bool is_cray_task(const struct search *search)
{
    const char *id = get(search, "PALS_APID");
    if (!id || !begin_as(search, FL_BY_PALS, "PALS", FL_NEVER)) {
        id = get(search, "ALPS_APP_ID");
        if (!id || get(search, "SLURM_STEP_ID") || !begin_as(search, FL_BY_ALPS, "aprun", FL_NEVER))
            return false;
    }
    add_to_key(search, id);
    count_local_tasks(search, "PALS_LOCAL_SIZE");
    name_launch(search, "app", id);
    return true;
}

static bool is_slurm_task(const struct search *search)
{
    const char *job = get(search, "SLURM_JOB_ID"), *step = get(search, "SLURM_STEP_ID");
    if (!begin_as(search, FL_BY_SLURM, "srun", job && step ? FL_NEVER : LAUNCHER_LINGER))
        return false;
    add_allocation(search);
    /* Not srun's port, of which a heterogeneous step has one for each part. */
    ADD_VARIABLES(search, "SLURM_CLUSTER_NAME", "SLURM_STEP_ID");
    count_slurm_tasks(search);
    char id[64];
    snprintf(id, sizeof id, "%.20s%s%.20s", job ? job : "", step ? "." : "", step ? step : "");
    name_launch(search, "slurm", id);
    return true;
}

static bool is_other_mpi_task(const struct search *search)
{
    if (!begin_as(search, FL_BY_MVAPICH, "mpirun", LAUNCHER_LINGER) &&
        !begin_as(search, FL_BY_PMI, "mpirun", LAUNCHER_LINGER) &&
        !begin_as(search, FL_BY_PALS, "mpirun", LAUNCHER_LINGER) &&
        !(!get(search, "OMPI_COMM_WORLD_RANK") && !get(search, "SLURM_STEP_ID") &&
          begin_as(search, FL_BY_PMIX, "mpirun", LAUNCHER_LINGER)))
        return false;
    ADD_VARIABLES(search, "PMIX_NAMESPACE", "PMI_JOBID", "MPIRUN_ID");
    name_by_key(search, "mpi");
    return true;
}

/* PBS Professional numbers hosts but not tasks, and PBS_NP is not how many pbsdsh starts. */
static bool is_pbs_task(const struct search *search)
{
    struct fl_rank rank = fl_environment_rank_by(search->environment, FL_BY_PBS);
    if (rank.rank == FL_UNKNOWN && !fl_environment_is_pbs_task(search->environment))
        return false;
    if (!begin(search, "pbsdsh", rank, LAUNCHER_LINGER))
        return false;
    ADD_VARIABLES(search, "PBS_JOBID");
    name_launch(search, "pbs", get(search, "PBS_JOBID"));
    return true;
}

/* No agent gets far before all have come, so a run that they have all left is over. */
static bool is_torchrun_node(const struct search *search, char *const *argv)
{
    struct fl_rendezvous rendezvous;
    if (!fl_torchrun_rendezvous(argv, search->environment, &rendezvous) ||
        !begin(search, "torchrun",
               (struct fl_rank){ .rank = rendezvous.node, .world_size = rendezvous.most_nodes }, 0))
        return false;
    search->membership->meeting.expected = rendezvous.fewest_nodes;
    add_to_key(search, rendezvous.id);
    add_to_key(search, rendezvous.address);
    add_to_key(search, rendezvous.port);
    add_allocation(search);
    name_launch(search, "torchrun", rendezvous.id);
    return true;
}

static bool is_task_by_hand(const struct search *search)
{
    struct fl_membership *membership = search->membership;
    bool ranked = membership->rank.rank != FL_UNKNOWN;
    if (!begin(search, NULL, membership->rank, ranked ? BY_HAND_LINGER : 0))
        return false;
    membership->by_hand = true;
    add_to_key(search, membership->job_id);
    name_launch(search, membership->job_id ? "" : "ranks", membership->job_id);
    return true;
}

static bool find_launch(const struct search *search, char *const *argv,
                        const struct fl_stated_identity *stated)
{
    bool ranked = stated->rank != FL_UNKNOWN;
    if (stated->world_size == 1)
        return false;
    if (ranked && stated->job_id)
        return is_task_by_hand(search);
    return is_torchrun_task(search) || is_open_mpi_task(search) || is_hydra_task(search) ||
           is_cray_task(search) || is_slurm_task(search) || is_other_mpi_task(search) ||
           is_torchrun_node(search, argv) || (!ranked && is_torch_worker(search)) ||
           is_pbs_task(search) || ((ranked || stated->job_id) && is_task_by_hand(search));
}

static int check_below(const char *what, int64_t value, int64_t world_size, struct fl_error *error)
{
    if (world_size == FL_UNKNOWN || value < world_size)
        return 0;
    return fl_fail(error, -EINVAL, "%s %" PRId64 " is not below the world size, %" PRId64, what,
                   value, world_size);
}

static int overrule(struct fl_rank *rank, const struct fl_stated_identity *stated,
                    struct fl_error *error)
{
    /* A launch of one task, as in a job array, says nothing of the ranks that flags give. Nor does
     * a launch of many to a command that says it is alone. */
    if ((rank->world_size == 1 && stated->rank != FL_UNKNOWN) || stated->world_size == 1)
        rank->rank = rank->local_rank = rank->world_size = FL_UNKNOWN;
    rank->rank = fl_or(stated->rank, fl_or(rank->rank, 0));
    rank->local_rank = fl_or(stated->local_rank, fl_or(rank->local_rank, rank->rank));
    rank->launcher = FL_BY_FLAGS;
    rank->world_size = fl_or(stated->world_size, rank->world_size);
    int result = check_below("rank", rank->rank, rank->world_size, error);
    return result ? result : check_below("local rank", rank->local_rank, rank->world_size, error);
}

static int find_lifeline(char *const *environment)
{
    const char *text = fl_environment_get(environment, "PMI_FD");
    int64_t fd = text ? fl_proc_number(text) : FL_UNKNOWN;
    return fd > STDERR_FILENO && fd <= INT_MAX ? (int)fd : -1;
}

int fl_membership_find(char *const *environment, char *const *argv,
                       const struct fl_stated_identity *stated, struct fl_membership *membership,
                       struct fl_error *error)
{
    *membership = (struct fl_membership){
        .rank = fl_environment_rank(environment),
        .local_tasks = FL_UNKNOWN,
        .job_id = stated->job_id ? stated->job_id : fl_environment_job_id(environment),
        .lifeline = find_lifeline(environment),
    };
    membership->stated =
        fl_or(stated->rank, fl_or(stated->local_rank, stated->world_size)) != FL_UNKNOWN;
    int result = membership->stated ? overrule(&membership->rank, stated, error) : 0;
    if (result)
        return result;
    const struct search search = { environment, membership };
    membership->shared = find_launch(&search, argv, stated);
    if (membership->shared && stated->job_id && !membership->by_hand) {
        add_to_key(&search, stated->job_id);
        name_launch(&search, "", stated->job_id);
    }
    return 0;
}
