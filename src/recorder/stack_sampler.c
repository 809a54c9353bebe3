#include "recorder/stack_sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"
#include "recorder/background.h"
#include "recorder/stack_log.h"
#include "recorder/stack_pace.h"

#define PATIENCE (2 * FL_SECOND)
/* While a survey or a dump is awaited. */
#define POLL_PERIOD (2 * FL_MILLISECOND)
/* What a look costs the main thread. */
#define OVERHEAD (20 * FL_MICROSECOND)
#define NEVER INT64_MAX

enum errand {
    NO_ERRAND,
    SURVEY,
    DUMP
};

/* A process that we look at. */
struct fl_subject {
    struct fl_task task;
    struct fl_look look;
    struct fl_stack_log log; /* its member is NULL once we have given it up */
    struct fl_stack_pace pace;
    bool away; /* the look is the background's */
    bool sampled, seek_python;
    enum errand wanted, doing;
    unsigned execs;
    int64_t interval, sent_at, dump_time;
    const char *outcome;
};

struct fl_stack_sampler {
    struct fl_tree *tree;
    struct fl_session *session;
    struct fl_stack_options options;
    struct fl_background *background;
    size_t away;
    int64_t next_round, round_interval;
    int64_t errand_deadline, dump_time;
    uint64_t random;
    bool urgent;
};

struct fl_stack_sampler *fl_stack_sampler_open(struct fl_tree *tree,
                                               const struct fl_recorder_options *options)
{
    static const char *const names[] = { "off", "python", "native" };
    struct fl_stack_sampler *sampler = malloc(sizeof *sampler);
    struct fl_background *background = sampler ? fl_background_create() : NULL;
    if (!background) {
        free(sampler);
        return NULL;
    }
    *sampler = (struct fl_stack_sampler){
        .tree = tree,
        .session = tree->session,
        .options = options->stacks,
        .background = background,
        .next_round = NEVER,
        .round_interval = NEVER,
        .random = (uint64_t)fl_now(),
    };
    fl_writer_annotate(tree->session->writer, tree->session->job,
                       FL_ATTRS(FL_TEXT("stacks", names[options->stacks.depth])));
    return sampler;
}

/* Memory matters more than stacks, and every process needs descriptors for that. */
static bool is_spare(int fd)
{
    return fd >= 0 && fd < sysconf(_SC_OPEN_MAX) / 2;
}

static void take_look(struct fl_task *task)
{
    fl_look_take(&((struct fl_subject *)task)->look);
}

static void free_subject(struct fl_task *task)
{
    fl_look_close(&((struct fl_subject *)task)->look);
    free(task);
}

static struct fl_subject *subject_for(struct fl_stack_sampler *sampler, struct fl_member *member)
{
    if (member->stacks.subject || member->ended || member->process.folder < 0)
        return member->stacks.subject;
    struct fl_subject *subject = calloc(1, sizeof *subject);
    int folder = subject ? fcntl(member->process.folder, F_DUPFD_CLOEXEC, 0) : -1;
    if (!is_spare(folder)) {
        fl_close(&folder);
        free(subject);
        return NULL;
    }
    subject->task = (struct fl_task){ .run = take_look, .release = free_subject };
    subject->log.session = sampler->session;
    subject->log.member = member;
    subject->execs = member->sharing.execs;
    fl_look_open(&subject->look, member->process.pid, folder);
    return member->stacks.subject = subject;
}

static void let_go(struct fl_member *member)
{
    struct fl_subject *subject = member->stacks.subject;
    member->stacks.subject = NULL;
    if (subject->away) {
        subject->log.member = NULL;
        return;
    }
    fl_stack_log_flush(&subject->log, &subject->look);
    free_subject(&subject->task);
}

static void send_away(struct fl_stack_sampler *sampler, struct fl_subject *subject, int64_t now)
{
    struct fl_member *member = subject->log.member;
    enum fl_stack_depth depth = sampler->options.depth;
    bool dump = subject->wanted == DUMP;
    subject->look.request = (struct fl_look_request){
        .python = depth != FL_STACKS_OFF,
        .native = depth == FL_STACKS_NATIVE || (dump && depth != FL_STACKS_OFF),
        .may_pause = depth == FL_STACKS_NATIVE,
        .every_stack = dump,
        .seek_python = subject->seek_python || dump,
        .new_program = subject->execs != member->sharing.execs,
        .lent = member->stacks.lent,
    };
    member->stacks.lent = -1;
    subject->execs = member->sharing.execs;
    subject->doing = subject->wanted;
    subject->wanted = NO_ERRAND;
    subject->dump_time = sampler->dump_time;
    subject->seek_python = false;
    subject->sent_at = now;
    subject->away = true;
    sampler->away++;
    fl_background_submit(sampler->background, &subject->task);
}

/* NULL if there is nothing to say. */
static const char *outcome_of(const struct fl_subject *subject)
{
    const struct fl_look *look = &subject->look;
    if (!look->request.native && !(look->request.python && fl_seems_python(subject->log.member)))
        return look->python ? "sampled" : NULL;
    if (look->is_private)
        return "private";
    if (look->memory_error)
        return look->memory_error == -EPERM ? "denied" : NULL;
    if (look->native_error)
        return "native_denied";
    if (look->python_error == -ENOTSUP)
        return "unsupported";
    return look->python || look->request.may_pause ? "sampled" : NULL;
}

static void record_outcome(struct fl_stack_sampler *sampler, struct fl_subject *subject)
{
    const char *outcome = outcome_of(subject);
    if (!outcome || outcome == subject->outcome)
        return;
    subject->outcome = outcome;
    bool refused = subject->look.memory_error || subject->look.native_error;
    fl_writer_annotate(
        sampler->session->writer, subject->log.member->track,
        FL_ATTRS(FL_TEXT("stacks", outcome),
                 FL_NUMBER("ptrace_scope", refused ? fl_ptrace_scope() : FL_UNKNOWN)));
}

static void take_back(struct fl_stack_sampler *sampler, struct fl_subject *subject)
{
    struct fl_look *look = &subject->look;
    if (subject->doing == DUMP) {
        fl_stack_log_dump(&subject->log, look, subject->dump_time);
        look->clock = -1;
        sampler->urgent = true;
    } else {
        fl_stack_log_look(&subject->log, look);
        fl_pace_charge(&subject->pace, look->cost + OVERHEAD);
    }
    record_outcome(sampler, subject);
    if (look->python && subject->execs == subject->log.member->sharing.execs)
        subject->log.member->stacks.is_python = true;
    subject->doing = NO_ERRAND;
    subject->sampled = look->python || sampler->options.depth == FL_STACKS_NATIVE;
    if (subject->wanted && !subject->log.member->ended)
        send_away(sampler, subject, fl_session_now(sampler->session));
}

static void collect(struct fl_stack_sampler *sampler)
{
    for (struct fl_task *task;
         sampler->away && (task = fl_background_collect(sampler->background));) {
        struct fl_subject *subject = (struct fl_subject *)task;
        subject->away = false;
        sampler->away--;
        if (subject->log.member)
            take_back(sampler, subject);
        else
            free_subject(task);
    }
}

/* From 0 up to `most`. Looks come at random moments, or they would keep step with a job's loop. */
static int64_t draw(struct fl_stack_sampler *sampler, int64_t most)
{
    sampler->random = sampler->random * UINT64_C(6364136223846793005) + 1;
    return (int64_t)((sampler->random >> 16) % (uint64_t)most);
}

static void review(struct fl_stack_sampler *sampler, struct fl_member *member, int64_t now)
{
    struct fl_subject *subject = member->stacks.subject;
    if (member->ended) {
        if (subject && (!subject->away || now - member->ended_at > PATIENCE))
            let_go(member);
        return;
    }
    if (sampler->options.depth == FL_STACKS_OFF || (subject && subject->away))
        return;
    bool found = subject && subject->look.python && subject->execs == member->sharing.execs;
    /* What it lent may be the way in that we lacked. */
    if (subject && !found && member->stacks.lent >= 0)
        member->stacks.next_search = 0;
    bool seek = !found && fl_pace_seek_python(member, now);
    if ((seek || sampler->options.depth == FL_STACKS_NATIVE) &&
        (subject = subject_for(sampler, member))) {
        subject->seek_python |= seek;
        subject->sampled = true;
    }
}

void fl_stack_sampler_plan(struct fl_stack_sampler *sampler, int64_t headroom)
{
    if (!sampler)
        return;
    collect(sampler);
    int64_t now = fl_session_now(sampler->session);
    struct fl_tree *tree = sampler->tree;
    struct fl_stack_costs costs = { 0 };
    for (size_t i = 0; i < tree->count; i++) {
        struct fl_member *member = tree->members[i];
        review(sampler, member, now);
        if (member->stacks.subject && member->stacks.subject->sampled)
            fl_pace_update(&member->stacks.subject->pace, member, now, headroom, &costs);
    }
    int64_t shortest = NEVER;
    for (size_t i = 0; i < tree->count; i++) {
        struct fl_subject *subject = tree->members[i]->stacks.subject;
        if (!subject || !subject->sampled)
            continue;
        subject->interval = fl_pace_interval(&subject->pace, tree->members[i], now, costs,
                                             sampler->options.interval);
        shortest = fl_min(shortest, subject->interval);
    }
    if (shortest == NEVER)
        sampler->next_round = NEVER;
    else if (shortest < sampler->round_interval / 2)
        sampler->next_round = fl_min(sampler->next_round, now + draw(sampler, shortest / 2));
    sampler->round_interval = shortest;
}

static bool has_rested(const struct fl_subject *subject)
{
    const struct fl_member *member = subject->log.member;
    /* The clock of a thread that is running may lag. */
    return !subject->seek_python && !subject->log.forgotten &&
           !member->stacks.seen.counts[FL_STATE_RUNNING] && subject->look.clock >= 0 &&
           fl_process_cpu_clock(&member->process) == subject->look.clock;
}

/* All that are due share one wake of ours and one thread. */
static void start_round(struct fl_stack_sampler *sampler, int64_t now)
{
    int64_t period = sampler->round_interval;
    sampler->next_round = now + period / 2 + draw(sampler, period);
    for (size_t i = 0; i < sampler->tree->count; i++) {
        const struct fl_member *member = sampler->tree->members[i];
        struct fl_subject *subject = member->stacks.subject;
        if (!subject || !subject->sampled || subject->away || member->ended ||
            (subject->interval > period * 3 / 2 &&
             now + period / 2 - subject->sent_at < subject->interval && !subject->seek_python))
            continue;
        if (!has_rested(subject)) {
            send_away(sampler, subject, now);
            continue;
        }
        subject->sent_at = now;
        fl_stack_log_rest(&subject->log, &subject->look, now);
        fl_pace_charge(&subject->pace, 0);
    }
}

bool fl_stack_sampler_serve(struct fl_stack_sampler *sampler)
{
    if (!sampler || (!sampler->urgent && !sampler->away && sampler->next_round == NEVER))
        return false;
    collect(sampler);
    int64_t now = fl_session_now(sampler->session);
    if (now >= sampler->next_round)
        start_round(sampler, now);
    bool urgent = sampler->urgent;
    sampler->urgent = false;
    return urgent;
}

int fl_stack_sampler_patience(const struct fl_stack_sampler *sampler)
{
    if (fl_stack_sampler_busy(sampler))
        return POLL_PERIOD / FL_MILLISECOND;
    if (!sampler || sampler->next_round == NEVER)
        return -1;
    int64_t left = fl_max(sampler->next_round - fl_session_now(sampler->session), 0);
    return (int)((left + FL_MILLISECOND - 1) / FL_MILLISECOND);
}

void fl_stack_sampler_borrow(struct fl_tree *tree, pid_t pid, int *memory)
{
    if (!fl_tree_find(tree, pid))
        fl_tree_discover(tree);
    struct fl_member *member = fl_tree_find(tree, pid);
    if (!member || member->ended)
        return;
    member->stacks.is_python = true;
    if (!fl_may_be_memory_file(*memory) || !is_spare(*memory))
        return;
    fl_close(&member->stacks.lent);
    member->stacks.lent = *memory;
    *memory = -1;
}

static void run_errand(struct fl_stack_sampler *sampler, enum errand errand)
{
    int64_t now = fl_session_now(sampler->session);
    sampler->errand_deadline = now + PATIENCE;
    for (size_t i = 0; i < sampler->tree->count; i++) {
        struct fl_member *member = sampler->tree->members[i];
        struct fl_subject *subject = member->ended ? NULL : subject_for(sampler, member);
        if (!subject)
            continue;
        if (errand > subject->wanted)
            subject->wanted = errand;
        if (!subject->away)
            send_away(sampler, subject, now);
    }
}

void fl_stack_sampler_survey(struct fl_stack_sampler *sampler)
{
    if (sampler)
        run_errand(sampler, SURVEY);
}

void fl_stack_sampler_dump(struct fl_stack_sampler *sampler, int64_t time)
{
    if (!sampler)
        return;
    sampler->dump_time = time;
    run_errand(sampler, DUMP);
}

bool fl_stack_sampler_busy(const struct fl_stack_sampler *sampler)
{
    if (!sampler || !sampler->away || fl_session_now(sampler->session) >= sampler->errand_deadline)
        return false;
    for (size_t i = 0; i < sampler->tree->count; i++) {
        const struct fl_subject *subject = sampler->tree->members[i]->stacks.subject;
        if (subject && subject->away && (subject->doing || subject->wanted))
            return true;
    }
    return false;
}

void fl_stack_sampler_close(struct fl_stack_sampler *sampler)
{
    if (!sampler)
        return;
    collect(sampler);
    for (size_t i = 0; i < sampler->tree->count; i++)
        if (sampler->tree->members[i]->stacks.subject)
            let_go(sampler->tree->members[i]);
    fl_background_abandon(sampler->background);
    free(sampler);
}
