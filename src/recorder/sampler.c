#include "recorder/sampler.h"

#include <unistd.h>

#include "recorder/identity.h"

#define THOROUGH_PERIOD FL_SECOND
/* While the job does nothing that could take memory, most periods only check for kills. */
#define CALM_PERIODS 5
/* A job's first moments get extra samples: a small limit can be met before the first tick. */
#define FIRST_EXTRA_SAMPLE (5 * FL_MILLISECOND)

static void describe_stand_in(struct fl_session *session)
{
    fl_writer_annotate(session->writer, session->job,
                       FL_ATTRS(FL_TEXT("watched", session->stand_in->vendor ? "gpu" : "host"),
                                FL_TEXT("watched_uuid", session->stand_in->uuid),
                                FL_TEXT("command", session->stand_in->title)));
    fl_identity_describe_job(session, environ);
}

bool fl_sampler_open(struct fl_sampler *sampler, struct fl_session *session, int events,
                     const struct fl_recorder_options *options)
{
    *sampler = (struct fl_sampler){ .session = session, .inquiries = fl_background_create() };
    fl_machine_open(&sampler->machine, session);
    fl_tree_open(&sampler->tree, session, events, options);
    session->job = fl_writer_track(
        session->writer, "job", session->host,
        FL_ATTRS(FL_TEXT("mode", fl_is_attached(options) ? "attach"
                                 : options->pipe         ? "remote"
                                                         : "run"),
                 FL_TEXT("version", FLOODLINE_VERSION), FL_NUMBER("interval", options->interval),
                 FL_TEXT("injection", options->injection), FL_TEXT("heap", options->heap),
                 FL_TEXT("kernels", options->kernels),
                 FL_NUMBER("blind", sampler->tree.visible ? FL_UNKNOWN : 1)));
    if (options->stand_in)
        describe_stand_in(session);
    fl_cgroups_open(&sampler->cgroups, session, !fl_is_attached(options) && !options->pipe);
    sampler->stacks = fl_stack_sampler_open(&sampler->tree, options);
    fl_accounting_open(&sampler->accounting);
    return fl_pss_open(&sampler->pss, session) && sampler->inquiries;
}

void fl_sampler_close(struct fl_sampler *sampler)
{
    fl_stack_sampler_close(sampler->stacks);
    fl_pss_close(&sampler->pss, sampler->session);
    fl_background_abandon(sampler->inquiries);
    fl_tree_close(&sampler->tree);
    fl_cgroups_close(&sampler->cgroups);
    fl_machine_close(&sampler->machine);
}

/* Whole milliseconds make regular ticks cost almost nothing to store. Rounding up keeps a sample
 * after any kill that was noticed before it. */
static int64_t sample_time(const struct fl_sampler *sampler)
{
    return (fl_session_now(sampler->session) / FL_MILLISECOND + 1) * FL_MILLISECOND;
}

/* The kernel counts a kill before it sends the signal. So counters are read after deaths are
 * noticed, and every process is looked at after a counter rises: a victim is then first seen dying
 * between two readings of the counter that differ, and a process killed by anyone else is not. */
static bool check_kills(struct fl_sampler *sampler, bool host_too)
{
    struct fl_tree *tree = &sampler->tree;
    bool any = false;
    for (int pass = 0; pass < 4; pass++, host_too = false) {
        bool death = tree->violent_death;
        tree->violent_death = false;
        bool rose = fl_cgroups_check_kills(&sampler->cgroups);
        if (host_too || death || rose)
            rose |= fl_machine_check_kills(&sampler->machine);
        sampler->urgent |= rose || death;
        if (!rose)
            break;
        any = true;
        fl_tree_discover(tree);
        fl_tree_sample(tree, sample_time(sampler), true);
        fl_cgroups_place(&sampler->cgroups, tree, sample_time(sampler));
    }
    return any;
}

static void check_deaths(struct fl_sampler *sampler)
{
    if (!sampler->tree.violent_death)
        return;
    fl_cgroups_place(&sampler->cgroups, &sampler->tree, sample_time(sampler));
    /* Sample the survivors before their launcher ends them: one of them may be the cause. */
    if (check_kills(sampler, true))
        fl_sampler_sample(sampler, true);
}

void fl_sampler_serve(struct fl_sampler *sampler)
{
    check_deaths(sampler);
    const struct fl_session *session = sampler->session;
    if (session->extra_sample && fl_session_now(session) >= session->extra_sample)
        fl_sampler_sample(sampler, false);
}

void fl_sampler_watch(struct fl_sampler *sampler)
{
    int64_t now = sample_time(sampler);
    fl_tree_discover(&sampler->tree);
    fl_cgroups_place(&sampler->cgroups, &sampler->tree, now);
    fl_identity_update(&sampler->tree, sampler->inquiries, now);
    if (check_kills(sampler, false))
        fl_sampler_sample(sampler, true);
}

/* While no process faults or works in the kernel, the job can't move its cgroup or /dev/shm. */
static bool take_stirred(struct fl_tree *tree)
{
    bool stirred = false;
    for (size_t i = 0; i < tree->count; i++) {
        stirred |= tree->members[i]->stirred;
        tree->members[i]->stirred = false;
    }
    return stirred;
}

/* Without a job, all that the host uses stands for the job's memory. Readers take a GPU's for the
 * main series where there is none. */
static void sample_host(struct fl_sampler *sampler, bool thorough)
{
    int64_t now = sample_time(sampler), *row = sampler->accounting.row;
    if (thorough || now >= sampler->next_due) {
        sampler->next_due = (now / THOROUGH_PERIOD + 1) * THOROUGH_PERIOD;
        fl_machine_check_kills(&sampler->machine);
        thorough = true;
    }
    fl_machine_sample(&sampler->machine, now, thorough, true);
    const struct fl_host_memory *memory = &sampler->machine.memory;
    bool known = memory->total != FL_UNKNOWN && memory->available != FL_UNKNOWN;
    row[FL_JOB_MEMORY] = row[FL_JOB_HIGH] = known ? memory->total - memory->available : FL_UNKNOWN;
    row[FL_JOB_PEAK] = fl_max(row[FL_JOB_PEAK], row[FL_JOB_MEMORY]);
    row[FL_JOB_CPU] = row[FL_JOB_SHMEM] = FL_UNKNOWN;
    if (!sampler->session->stand_in->vendor)
        fl_writer_row(sampler->session->writer, sampler->session->job, &fl_job_layout, now, row);
    sampler->sampled_at = now;
}

void fl_sampler_sample(struct fl_sampler *sampler, bool thorough)
{
    if (sampler->session->stand_in) {
        sample_host(sampler, thorough);
        return;
    }
    struct fl_tree *tree = &sampler->tree;
    int64_t now = sample_time(sampler);
    int64_t early = now + fl_max(now, FIRST_EXTRA_SAMPLE);
    sampler->session->extra_sample = early < sampler->session->tick ? early : 0;
    bool due = thorough || now >= sampler->next_due;
    if (due) {
        sampler->next_due = (now / THOROUGH_PERIOD + 1) * THOROUGH_PERIOD;
        thorough |= !sampler->calm || ++sampler->calm_periods % CALM_PERIODS == 0;
        sampler->calm = true;
    }
    fl_pss_collect(&sampler->pss, tree);
    fl_tree_discover(tree);
    fl_tree_sample(tree, now, thorough);
    fl_cgroups_place(&sampler->cgroups, tree, now);
    if (check_kills(sampler, due)) {
        thorough = true;
        now = sample_time(sampler);
    }
    fl_identity_update(tree, sampler->inquiries, now);
    fl_intake_weigh(sampler->intake);
    fl_pss_update(&sampler->pss, tree, now);

    bool moved = fl_accounting_charge(&sampler->accounting, tree);
    bool stirred = take_stirred(tree) || moved;
    sampler->calm &= !stirred;
    fl_cgroups_sample(&sampler->cgroups, now, thorough, stirred, moved);
    fl_accounting_record(&sampler->accounting, tree, &sampler->machine, now);
    for (size_t i = 0; i < tree->count; i++)
        fl_member_write(tree->members[i], sampler->session, now);
    fl_intake_look_at_heaps(sampler->intake, now);
    if (thorough || stirred)
        fl_machine_sample(&sampler->machine, now, thorough, moved);
    fl_tree_sweep(tree, now);
    sampler->sampled_at = now;
    sampler->urgent |= moved; /* the next thing to happen may be our death, with the job's */
}

int64_t fl_sampler_headroom(const struct fl_sampler *sampler)
{
    const struct fl_accounting *accounting = &sampler->accounting;
    int64_t least = fl_or(sampler->machine.memory.available, INT64_MAX);
    least = fl_min(least, fl_or(fl_cgroup_level_headroom(sampler->cgroups.ours), INT64_MAX));
    /* A scheduler may enforce its limit without a cgroup. */
    if (accounting->limit != FL_UNKNOWN)
        least = fl_min(least, accounting->limit - fl_or(accounting->row[FL_JOB_MEMORY], 0));
    return least == INT64_MAX ? FL_UNKNOWN : fl_max(least, 0);
}
