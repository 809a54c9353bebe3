#include "recorder/accounting.h"

#include <stdlib.h>

#include "base/array.h"

/* A cgroup is the job's own while others hold no more of it than a shell and floodline would. */
#define BYSTANDERS (32 * FL_MIB)
/* Our output rings are shared memory too. */
#define OUR_SHMEM (4 * FL_MIB)
#define OUR_SHMEM_FOR_A_TASK (4 * FL_MIB)
#define HELD_UP (10 * FL_MILLISECOND)
#define FASTEST_FILL_BYTES_PER_NS 16
#define SMALLEST_CGROUP_SPIKE (4 * FL_MIB)

void fl_accounting_open(struct fl_accounting *accounting)
{
    *accounting = (struct fl_accounting){ .limit = FL_UNKNOWN };
}

static void count_faults(struct fl_accounting *accounting, struct fl_member *member)
{
    int64_t own = fl_member_faults(member) - member->counted_faults;
    int64_t children = member->stat.child_faults - member->counted_child_faults;
    member->counted_faults += own;
    member->counted_child_faults += children;
    accounting->new_faults += own + children;
    accounting->new_child_faults += children;
    accounting->row[FL_JOB_CHILD_FAULTS] += children;
}

bool fl_accounting_charge(struct fl_accounting *accounting, struct fl_tree *tree)
{
    int64_t before = accounting->anon + accounting->shmem;
    int64_t anon = 0, shmem = 0, largest_anon = 0;
    struct fl_member *largest_mapper = NULL;
    int64_t probe_shmem = 0;
    accounting->page_tables = accounting->new_faults = accounting->new_child_faults = 0;
    for (size_t i = 0; i < tree->count; i++) {
        struct fl_member *member = tree->members[i];
        count_faults(accounting, member);
        accounting->largest_rss = fl_max(accounting->largest_rss, member->peak_rss);
        accounting->largest_file = fl_max(accounting->largest_file, member->memory.file);
        member->previous_own = member->own;
        member->own = 0;
        probe_shmem += member->probe.shmem;
        if (!fl_member_holds_memory(member))
            continue;
        int64_t held = fl_member_held(member);
        int64_t share = fl_min(member->shmem_share, fl_member_shmem(member));
        member->own = held - member->inherited + share;
        anon += held - member->inherited;
        shmem += share;
        accounting->page_tables += fl_or(member->memory.page_tables, 0);
        largest_anon = fl_max(largest_anon, held);
        if (!largest_mapper || fl_member_shmem(member) > fl_member_shmem(largest_mapper))
            largest_mapper = member;
    }
    /* However stale PSS is, the job holds at least what one of its processes does. */
    if (largest_mapper && fl_member_shmem(largest_mapper) > shmem) {
        largest_mapper->own += fl_member_shmem(largest_mapper) - shmem;
        shmem = fl_member_shmem(largest_mapper);
    }
    accounting->anon = fl_max(anon, largest_anon);
    accounting->shmem = shmem;
    accounting->probe_growth = fl_max(probe_shmem - accounting->probe_shmem, 0);
    accounting->probe_shmem = probe_shmem;
    return llabs(accounting->anon + shmem - before) >= fl_max(FL_MIB, before / 100);
}

/* Tasks in cgroups of their own have a total that only a cgroup around them all can limit. */
static void enclose_tasks(struct fl_accounting *accounting, const struct fl_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        const struct fl_cgroup_level *own =
            tree->members[i]->root ? tree->members[i]->cgroup : NULL;
        if (!own || own == accounting->around_tasks)
            continue;
        accounting->spread |= accounting->around_tasks != NULL;
        accounting->around_tasks =
            accounting->spread ? fl_cgroup_common_level(own, accounting->around_tasks) : own;
    }
}

static void choose_home(struct fl_accounting *accounting, const struct fl_tree *tree)
{
    if (tree->shared && (tree->adopter_count > 1 || accounting->spread))
        enclose_tasks(accounting, tree);
    if (accounting->spread) {
        accounting->home = accounting->around_tasks;
        return;
    }
    const struct fl_member *largest = NULL;
    for (size_t i = 0; i < tree->count; i++)
        if (!largest || tree->members[i]->own > largest->own)
            largest = tree->members[i];
    /* A launcher that outlives its workers does not take the job's limit with it. */
    if (!largest || (accounting->home && largest->own <= accounting->largest_own / 2))
        return;
    accounting->largest_own = fl_max(accounting->largest_own, largest->own);
    accounting->home = largest->cgroup;
}

static void record_limit(struct fl_accounting *accounting, struct fl_session *session)
{
    int64_t cgroup_limit = fl_cgroup_level_limit(accounting->home);
    int64_t limit = fl_or(cgroup_limit, session->scheduler_limit);
    if (limit == accounting->limit)
        return;
    accounting->limit = limit;
    const char *source = cgroup_limit != FL_UNKNOWN ? "cgroup" : session->scheduler_variable;
    /* An attribute can't be removed, so 0 says that a limit no longer applies. */
    fl_writer_annotate(
        session->writer, session->job,
        FL_ATTRS(FL_NUMBER("limit", fl_or(limit, 0)), FL_TEXT("limit_source", source)));
}

static const struct fl_cgroup_level *dedicated_cgroup(const struct fl_accounting *accounting)
{
    const struct fl_cgroup_level *home = accounting->home;
    if (!home || home->row[FL_CGROUP_ANON] == FL_UNKNOWN || home->row[FL_CGROUP_HELD] == FL_UNKNOWN)
        return NULL;
    int64_t others = home->row[FL_CGROUP_ANON] - accounting->anon;
    return others <= BYSTANDERS + accounting->anon / 10 ? home : NULL;
}

/* How much of a rise in a high-water mark was new memory. Mapping a file raises the mark too,
 * but with far fewer faults than pages. */
static int64_t backed_by_faults(int64_t excess, int64_t faulted, const struct fl_machine *machine)
{
    if (excess <= 0)
        return 0;
    if (faulted < excess && machine)
        faulted += fl_machine_huge_faults(machine);
    return faulted >= excess / 2 ? fl_min(excess, faulted) : 0;
}

/* Spikes of different processes need not have coincided, so only the highest counts. */
static int64_t high_from_members(const struct fl_accounting *accounting, struct fl_tree *tree,
                                 const struct fl_machine *machine)
{
    int64_t steady = accounting->page_tables, rise = 0;
    for (size_t i = 0; i < tree->count; i++) {
        struct fl_member *member = tree->members[i];
        int64_t least = fl_min(member->own, member->previous_own);
        int64_t excess = backed_by_faults(member->spike.excess - fl_member_unseen_shmem(member),
                                          member->spike.faults, machine);
        steady += least;
        if (excess)
            rise = fl_max(rise, member->spike.base + excess - least);
        if (member->highest_own > fl_max(member->own, member->previous_own) && !member->stat.forked)
            rise = fl_max(rise, member->highest_own - least);
        member->highest_own = 0;
        member->spike = (struct fl_spike){ 0 };
    }
    return steady + rise;
}

/* wait4 knows the largest RSS of any descendant, even one that no sample saw, but not when. */
static int64_t high_from_descendants(struct fl_accounting *accounting, struct fl_tree *tree,
                                     const struct fl_machine *machine)
{
    /* A parent is credited with a child's faults when it reaps it. */
    int64_t seen = fl_min(tree->seen_faults, accounting->new_child_faults);
    tree->seen_faults -= seen;
    if (accounting->new_child_faults > seen) {
        int64_t unseen = (accounting->new_child_faults - seen) * fl_page_size();
        accounting->largest_unseen =
            fl_max(accounting->largest_unseen, unseen + fl_machine_huge_faults(machine));
    }
    int64_t hwm = fl_max(tree->descendant_hwm - tree->unseen_probe_shmem, 0);
    tree->descendant_hwm = 0;
    if (!tree->visible)
        return hwm;
    if (hwm <= accounting->largest_rss + FL_MIB)
        return 0;
    return backed_by_faults(hwm - accounting->largest_file, accounting->largest_unseen, NULL);
}

/* A cgroup of the job's own also sees spikes that coincide, and processes that we missed. */
static int64_t high_from_cgroup(const struct fl_accounting *accounting,
                                const struct fl_cgroup_level *home, int64_t memory,
                                const struct fl_machine *machine)
{
    const int64_t *now = home->row, *before = home->previous;
    if (before[FL_CGROUP_PEAK] == FL_UNKNOWN || before[FL_CGROUP_HELD] == FL_UNKNOWN ||
        now[FL_CGROUP_PEAK] <= before[FL_CGROUP_PEAK])
        return 0;
    int64_t memory_before = fl_or(accounting->row[FL_JOB_MEMORY], 0);
    int64_t not_ours = fl_max(before[FL_CGROUP_HELD] - memory_before, 0) +
                       fl_max(now[FL_CGROUP_CACHE], before[FL_CGROUP_CACHE]) +
                       accounting->probe_growth;
    int64_t sampled = fl_max(memory, memory_before);
    int64_t excess = now[FL_CGROUP_PEAK] - not_ours - sampled;
    if (excess < SMALLEST_CGROUP_SPIKE)
        return 0;
    excess = backed_by_faults(excess, accounting->new_faults * fl_page_size(), machine);
    return excess ? sampled + excess : 0;
}

static void count_cpu_and_processes(int64_t *row, const struct fl_tree *tree)
{
    int64_t cpu = tree->reaped_cpu;
    row[FL_JOB_PROCESSES] = 0;
    for (size_t i = 0; i < tree->count; i++) {
        const struct fl_member *member = tree->members[i];
        /* An ended member's time passes to whoever reaps it. */
        if (!member->ended || (member->root && !member->reaped))
            cpu += member->stat.cpu_user + member->stat.cpu_system + member->stat.child_cpu;
        row[FL_JOB_PROCESSES] += !member->ended;
    }
    row[FL_JOB_CPU] = fl_max(row[FL_JOB_CPU], cpu);
}

void fl_accounting_record(struct fl_accounting *accounting, struct fl_tree *tree,
                          const struct fl_machine *machine, int64_t now)
{
    choose_home(accounting, tree);
    record_limit(accounting, tree->session);
    const struct fl_cgroup_level *home = dedicated_cgroup(accounting);
    int64_t *row = accounting->row, shmem = accounting->shmem;
    count_cpu_and_processes(row, tree);
    /* If we were held up between the processes and their cgroup, the difference may be a probe's
     * rings that filled meanwhile. The next sample decides. */
    accounting->held_up = !accounting->held_up && fl_session_now(tree->session) - now > HELD_UP;
    if (home && home->row[FL_CGROUP_SHMEM] != FL_UNKNOWN) {
        /* Files in a tmpfs that no process maps show nowhere else. */
        int64_t gained = home->row[FL_CGROUP_SHMEM] - home->first_shmem - accounting->probe_shmem;
        if (gained / FASTEST_FILL_BYTES_PER_NS > row[FL_JOB_CPU]) /* a neighbour wrote them */
            gained = 0;
        if (accounting->held_up)
            gained = fl_min(gained, fl_or(row[FL_JOB_SHMEM], 0));
        int64_t ours = OUR_SHMEM + OUR_SHMEM_FOR_A_TASK * fl_max((int64_t)tree->adopter_count, 1);
        shmem = gained > shmem + ours ? gained : shmem;
    }
    int64_t memory = accounting->anon + shmem + accounting->page_tables;
    int64_t high = high_from_members(accounting, tree, machine) + shmem - accounting->shmem;
    high = fl_max(high, home ? high_from_cgroup(accounting, home, memory, machine) : 0);
    high = fl_max(high, memory);

    int64_t undated = high_from_descendants(accounting, tree, machine);
    row[FL_JOB_MEMORY] = tree->visible ? memory : FL_UNKNOWN;
    row[FL_JOB_HIGH] = tree->visible ? high : FL_UNKNOWN;
    row[FL_JOB_PEAK] = fl_max(row[FL_JOB_PEAK], fl_max(high, undated));
    row[FL_JOB_SHMEM] = tree->visible ? shmem : FL_UNKNOWN;
    fl_writer_row(tree->session->writer, tree->session->job, &fl_job_layout, now, row);
}
