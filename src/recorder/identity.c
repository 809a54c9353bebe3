#include "recorder/identity.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "recorder/inquiry.h"
#include "recorder/ranking.h"
#include "sources/environment.h"

/* Output is held back no longer than this for a new program's environment. */
#define LONGEST_WAIT (30 * FL_MILLISECOND)
/* Counting may take this small a part of the time, and is never done more often than this. */
#define COUNT_BUDGET_DIVISOR 2000
#define COUNT_PERIOD FL_SECOND
/* From so many descriptors on, we look at what they are each time their number has doubled. */
#define MANY_DESCRIPTORS 32

/* The NUL-separated strings of `block` as a NULL-terminated list, without the padding that a
 * process leaves when it rewrites its title. NULL if there are none. */
static char **split(struct fl_buffer *block)
{
    size_t len = block->len, count = 0, capacity = 0;
    while (len && !block->data[len - 1])
        len--;
    char **strings = NULL;
    for (size_t at = 0; at < len && FL_RESERVE(strings, capacity, count + 2);
         at += strlen(block->data + at) + 1) {
        strings[count++] = block->data + at;
        strings[count] = NULL;
    }
    return strings;
}

void fl_identity_inherit(struct fl_session *session, struct fl_member *member,
                         const struct fl_member *parent)
{
    bool same_program = parent && parent->identity.command && member->stat.forked;
    fl_identity_set_command(session, member,
                            same_program ? parent->identity.command : member->stat.comm);
    if (member->identity.held_until)
        fl_writer_annotate(session->writer, member->track,
                           FL_ATTRS(FL_TEXT("command", member->stat.comm)));
    if (parent)
        fl_ranking_set(session, member, parent->identity.rank);
    if (member->stat.forked)
        fl_writer_annotate(session->writer, member->track, FL_ATTRS(FL_NUMBER("forked", 1)));
}

void fl_identity_of_launched(struct fl_session *session, struct fl_member *member,
                             const char *command, struct fl_rank rank)
{
    if (member->identity.pending) { /* asked before its exec, it would pass for its supervisor */
        member->identity.offers++;
        member->identity.stale = true;
    }
    fl_identity_set_command(session, member, command);
    fl_ranking_set(session, member, rank);
    /* A shared recorder may have found its children before it was told of it. */
    member->identity.has_news = session->ranking.unsettled = true;
}

void fl_identity_describe_launch(struct fl_session *session, const struct fl_launch_names *names)
{
    struct fl_buffer invocation = { 0 };
    if (names->invocation)
        fl_secrets_mask_command(&session->secrets, names->invocation, &invocation);
    fl_writer_annotate(session->writer, session->job,
                       FL_ATTRS(FL_TEXT("job_id", names->job_id),
                                FL_TEXT("launcher", names->launcher),
                                FL_TEXT("invocation", invocation.data)));
    session->ranking.job_is_named = names->job_id;
    fl_buffer_free(&invocation);
}

void fl_identity_describe_job(struct fl_session *session, char *const *environment)
{
    struct fl_scheduler scheduler = fl_environment_scheduler(environment);
    fl_writer_annotate(session->writer, session->job,
                       FL_ATTRS(FL_TEXT("scheduler", scheduler.name),
                                FL_NUMBER("scheduler_end", scheduler.end_time),
                                FL_NUMBER("scheduler_walltime", scheduler.walltime)));
    if (!session->ranking.job_is_named)
        fl_writer_annotate(session->writer, session->job,
                           FL_ATTRS(FL_TEXT("job_id", fl_environment_job_id(environment))));
    session->scheduler_limit = scheduler.memory_limit;
    session->scheduler_variable = scheduler.memory_variable;
    struct fl_buffer value = { 0 };
    for (; environment && *environment; environment++) {
        if (!fl_environment_allowed(*environment))
            continue;
        char key[64];
        const char *text = strchr(*environment, '=') + 1;
        snprintf(key, sizeof key, "env.%.*s", (int)(text - 1 - *environment), *environment);
        fl_buffer_clear(&value);
        fl_secrets_mask(&session->secrets, text, strnlen(text, FL_KIB), &value);
        fl_writer_annotate(session->writer, session->job,
                           FL_ATTRS(FL_TEXT(key, fl_buffer_text(&value))));
    }
    fl_buffer_free(&value);
}

static void learn_secrets(struct fl_session *session, char *const *environment)
{
    for (char *const *entry = environment; entry && *entry; entry++)
        fl_secrets_learn_variable(&session->secrets, *entry);
}

static void take_identity(struct fl_session *session, struct fl_member *member,
                          char *const *arguments, char *const *environment)
{
    learn_secrets(session, environment);
    fl_ranking_read(session, member, environment);
    struct fl_buffer command = { 0 };
    if (arguments)
        fl_secrets_mask_command(&session->secrets, arguments, &command);
    if (command.len && !command.failed)
        fl_identity_set_command(session, member, command.data);
    fl_buffer_free(&command);
}

void fl_identity_offer(struct fl_session *session, struct fl_member *member,
                       struct fl_buffer *arguments, struct fl_buffer *variables)
{
    /* It may be a new program, though no sample has shown that. */
    member->identity.known = false;
    member->identity.stale = true;
    member->identity.offers++;
    char **words = split(arguments), **environment = split(variables);
    take_identity(session, member, words, environment);
    free(words);
    free(environment);
}

bool fl_identity_expected(const struct fl_member *member)
{
    bool askable = member->identity.stale && !member->ended && member->process.stat >= 0;
    return !member->identity.known && (member->identity.pending || askable);
}

static void record_identity(struct fl_tree *tree, struct fl_member *member,
                            struct fl_inquiry *inquiry)
{
    struct fl_session *session = tree->session;
    char **environment = split(&inquiry->environment), **arguments = split(&inquiry->arguments);
    /* An answer about its former program must not replace what its probe has said since. */
    bool current = inquiry->offers == member->identity.offers;
    if (current)
        take_identity(session, member, arguments, environment);
    else
        learn_secrets(session, environment);
    member->identity.known = arguments && current;
    fl_writer_annotate(session->writer, member->track,
                       FL_ATTRS(FL_NUMBER("forked", member->stat.forked)));
    if (member == tree->root && !session->described) {
        session->described = true;
        fl_identity_describe_job(session, environment);
        fl_identity_name_job(session, member);
    }
    free(arguments);
    free(environment);
}

static void record_descriptor_target(struct fl_session *session, const struct fl_member *member,
                                     const struct fl_buffer *target)
{
    struct fl_buffer masked = { 0 };
    fl_secrets_mask(&session->secrets, target->data, target->len, &masked);
    fl_writer_annotate(session->writer, member->track,
                       FL_ATTRS(FL_TEXT("descriptor_target", fl_buffer_text(&masked))));
    fl_buffer_free(&masked);
}

static void record(struct fl_tree *tree, struct fl_inquiry *inquiry, int64_t now)
{
    struct fl_member *member = fl_tree_find(tree, inquiry->pid);
    if (!member || member->track != inquiry->track)
        return;
    member->identity.pending = false;
    if (inquiry->identify)
        record_identity(tree, member, inquiry);
    if (inquiry->descriptor_target.len)
        record_descriptor_target(tree->session, member, &inquiry->descriptor_target);
    member->mappings = fl_or(inquiry->mappings, member->mappings);
    member->descriptors = fl_or(inquiry->descriptors, member->descriptors);
    member->identity.next_count = now + fl_max(COUNT_PERIOD, inquiry->cost * COUNT_BUDGET_DIVISOR);
    if (inquiry->descriptor_limit != member->identity.descriptor_limit) {
        member->identity.descriptor_limit = inquiry->descriptor_limit;
        fl_writer_annotate(tree->session->writer, member->track,
                           FL_ATTRS(FL_NUMBER("descriptor_limit", inquiry->descriptor_limit)));
    }
}

static void ask(struct fl_member *member, struct fl_background *background, int64_t now)
{
    bool due = now >= member->identity.next_count && !member->identity.stale;
    bool mappings = due && member->stat.virtual_size != member->identity.counted_size;
    bool descriptors = due && member->ran && !member->descriptors_are_cheap;
    bool doubled =
        member->descriptors >= fl_max(MANY_DESCRIPTORS, 2 * member->identity.described_descriptors);
    struct fl_inquiry *inquiry = NULL;
    if (member->identity.stale || mappings || descriptors || doubled)
        inquiry = malloc(sizeof *inquiry);
    if (!inquiry)
        return;
    *inquiry = (struct fl_inquiry){
        .task = { .run = fl_inquiry_run, .release = fl_inquiry_release },
        .pid = member->process.pid,
        .track = member->track,
        .offers = member->identity.offers,
        .identify = member->identity.stale,
        .count_mappings = mappings,
        .count_descriptors = descriptors || !member->descriptors_are_cheap,
        .descriptors_to_describe = doubled ? member->descriptors : 0,
        .mappings = FL_UNKNOWN,
        .descriptors = FL_UNKNOWN,
        .descriptor_limit = FL_UNKNOWN,
    };
    if (doubled)
        member->identity.described_descriptors = member->descriptors;
    if (mappings)
        member->identity.counted_size = member->stat.virtual_size;
    member->identity.stale = false;
    member->identity.pending = true;
    fl_background_submit(background, &inquiry->task);
}

static void collect(struct fl_tree *tree, struct fl_background *background, int64_t now)
{
    for (struct fl_task *task; (task = fl_background_collect(background)); fl_inquiry_release(task))
        record(tree, (struct fl_inquiry *)task, now);
    fl_ranking_settle(tree);
}

bool fl_identity_awaited(struct fl_tree *tree, struct fl_background *background, int64_t now)
{
    if (now >= tree->identities_due)
        return false;
    collect(tree, background, now);
    for (size_t i = 0; i < tree->count; i++)
        if (tree->members[i]->identity.pending)
            return true;
    return false;
}

void fl_identity_ask_probed(struct fl_tree *tree, struct fl_background *background, int64_t now)
{
    collect(tree, background, now);
    for (size_t i = 0; i < tree->count; i++) {
        struct fl_member *member = tree->members[i];
        if (member->probe.guests && !member->identity.pending && fl_identity_expected(member))
            ask(member, background, now);
    }
}

void fl_identity_update(struct fl_tree *tree, struct fl_background *background, int64_t now)
{
    collect(tree, background, now);
    for (size_t i = 0; i < tree->count; i++) {
        struct fl_member *member = tree->members[i];
        if (now >= member->identity.held_until)
            fl_identity_release(tree->session, member);
        if (member->ended || member->identity.pending || member->process.stat < 0)
            continue;
        if (member->identity.stale)
            tree->identities_due = now + fl_min(LONGEST_WAIT, tree->session->tick / 2);
        ask(member, background, now);
    }
}
