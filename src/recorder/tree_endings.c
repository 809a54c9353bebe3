#include "recorder/tree_endings.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "recorder/alerts/roles.h"

/* Time for the supervisor's word on a death to arrive after the kernel's. */
#define KEPT_AFTER_END (150 * FL_MILLISECOND)
/* When old data is thinned, a process that was killed outranks any that was merely large. */
#define KILLED_IMPORTANCE (INT64_C(1) << 50)
#define OPEN_SCOPES_IMPORTANCE (INT64_C(1) << 49)
#define LONGEST_KEPT (5 * FL_SECOND)

void fl_tree_record_totals(struct fl_tree *tree, const struct fl_member *member)
{
    bool seen = member->stat.threads > 0;
    fl_writer_annotate(
        tree->session->writer, member->track,
        FL_ATTRS(
            FL_NUMBER("peak_rss", member->peak_rss),
            FL_NUMBER("cpu", seen ? member->stat.cpu_user + member->stat.cpu_system : FL_UNKNOWN)));
}

static struct fl_attr status_attr(int wait_status)
{
    return WIFSIGNALED(wait_status) ? FL_NUMBER("signal", WTERMSIG(wait_status))
                                    : FL_NUMBER("exit_code", WEXITSTATUS(wait_status));
}

static void note_failure(struct fl_tree *tree, const struct fl_member *member)
{
    const struct fl_member *parent = fl_member_parent(tree, member);
    const struct fl_rank *rank = &member->identity.rank;
    /* A healthy rank may run commands that fail, and they do not count. */
    bool leads = !parent || parent->identity.rank.rank != rank->rank;
    if (rank->world_size > 1 && leads)
        tree->rank_failed_at = fl_session_now(tree->session);
}

static void record_status(struct fl_tree *tree, struct fl_member *member, int wait_status)
{
    struct fl_attr status = status_attr(wait_status);
    if (member->root && tree->shared) {
        tree->unknown_roots -= !member->status_known;
        tree->first_failure = tree->first_failure ? tree->first_failure : wait_status;
    } else if (member->root) {
        fl_writer_annotate(tree->session->writer, tree->session->job, FL_ATTRS(status));
    }
    if (wait_status)
        note_failure(tree, member);
    member->status_known = true;
    member->stat.wait_status = wait_status;
    fl_writer_annotate(tree->session->writer, member->track, FL_ATTRS(status));
}

void fl_tree_choose_root(struct fl_tree *tree)
{
    for (size_t i = 0; i < tree->count && tree->root->ended; i++)
        if (tree->members[i]->root && !tree->members[i]->ended)
            tree->root = tree->members[i];
}

void fl_tree_conclude(struct fl_tree *tree)
{
    const struct fl_session *session = tree->session;
    if (!tree->root->ended)
        return;
    if (tree->first_failure || !tree->unknown_roots)
        fl_writer_annotate(session->writer, session->job,
                           FL_ATTRS(status_attr(tree->first_failure)));
    fl_writer_annotate(session->writer, session->job,
                       FL_ATTRS(FL_TIME("end", tree->root->ended_at)));
}

static bool was_killed(const struct fl_member *member)
{
    return member->status_known && WIFSIGNALED(member->stat.wait_status);
}

void fl_tree_end(struct fl_tree *tree, struct fl_member *member)
{
    int64_t now = fl_session_now(tree->session);
    int wait_status = member->stat.wait_status;
    /* A zombie that we may not inspect shows a status of 0, whatever it was. */
    bool shown = member->stat.zombie && member->stat.threads == 1 &&
                 (wait_status || member->stat.image || member->process.io >= 0);
    if (!member->status_known &&
        (fl_process_reaped_status(&member->process, &wait_status) || shown))
        record_status(tree, member, wait_status);
    member->ended = true;
    tree->seen_faults += member->faults_at_reading + member->counted_child_faults;
    member->ended_at = member->last_present = now;
    member->dying_since = fl_or(member->dying_since, now);
    /* Of one that only its probe told us of, nothing suggests a kill. */
    bool violent = member->status_known ? was_killed(member) : member->stat.threads > 0;
    tree->probed_exit |= member->probe.guests > 0;
    tree->violent_death |= violent;
    /* It may be a rank, which a verdict on another host should know of. */
    tree->session->ominous |=
        member->first_seen <= now / 2 && (!member->status_known || member->stat.wait_status);
    fl_writer_annotate(tree->session->writer, member->track,
                       FL_ATTRS(FL_TIME("end", now),
                                FL_TIME("dying", violent ? member->dying_since : FL_UNKNOWN)));
    fl_tree_record_totals(tree, member);
    if (member->root && tree->shared) {
        tree->root = member;
        fl_tree_choose_root(tree);
    } else if (member->root) {
        fl_writer_annotate(tree->session->writer, tree->session->job,
                           FL_ATTRS(FL_TIME("end", now)));
    }
    fl_process_close(&member->process);
}

void fl_tree_check_unseen(struct fl_tree *tree, struct fl_member *member)
{
    /* The supervisor tells us of the root's end, with its status. */
    if (!member->ended && member->process.stat < 0 && !member->supervised &&
        getpgid(member->process.pid) < 0 && errno == ESRCH)
        fl_tree_end(tree, member);
}

void fl_tree_reaped(struct fl_tree *tree, const struct fl_message *message)
{
    struct fl_stat stat = { 0 };
    bool has_stat = tree->visible && fl_parse_stat(message->text, &stat);
    struct fl_member *member = fl_tree_find(tree, message->pid);
    if (has_stat)
        tree->reaped_cpu += stat.cpu_user + stat.cpu_system + stat.child_cpu;
    if (!member || stat.child_faults || !has_stat)
        tree->descendant_hwm = fl_max(tree->descendant_hwm, message->max_rss);
    if (!member && !(member = fl_tree_add_unseen(tree, message, &stat)))
        return;
    if (has_stat) {
        if (!member->stat.start_ticks) /* an earlier recorder may have known it by this */
            fl_writer_annotate(tree->session->writer, member->track,
                               FL_ATTRS(FL_NUMBER("start_ticks", stat.start_ticks)));
        member->stat = stat;
        if (!stat.child_faults) {
            fl_member_final_hwm(member, message->max_rss);
            fl_writer_annotate(tree->session->writer, member->track,
                               FL_ATTRS(FL_NUMBER("final_peak", 1)));
        }
    }
    member->reaped = true;
    record_status(tree, member, message->status);
    if (member->ended)
        fl_tree_record_totals(tree, member);
    else
        fl_tree_end(tree, member);
}

int64_t fl_tree_importance(const struct fl_member *member, bool has_open_scopes)
{
    bool sigkill = was_killed(member) && WTERMSIG(member->stat.wait_status) == SIGKILL;
    return fl_or(member->peak_rss, 0) + (sigkill ? KILLED_IMPORTANCE : 0) +
           (has_open_scopes ? OPEN_SCOPES_IMPORTANCE : 0);
}

static bool is_needed(const struct fl_tree *tree, const struct fl_member *member, int64_t now)
{
    int64_t kept = member->ended_at < tree->heard_until ? KEPT_AFTER_END : LONGEST_KEPT;
    return !member->ended || member == tree->root || member->wanted || member->probe.guests ||
           member->stacks.subject || member->identity.held_until ||
           now - member->last_present < kept;
}

void fl_tree_sweep(struct fl_tree *tree, int64_t now)
{
    size_t kept = 0;
    for (size_t i = 0; i < tree->count; i++) {
        struct fl_member *member = tree->members[i];
        /* A zombie may yet be orphaned and reaped by the supervisor, who then tells us of it. */
        if (member->ended && member->stat.zombie && !member->reaped &&
            getpgid(member->process.pid) >= 0)
            member->last_present = fl_session_now(tree->session);
        if (is_needed(tree, member, now)) {
            tree->members[kept++] = member;
            continue;
        }
        fl_writer_retire(tree->session->writer, member->track,
                         fl_tree_importance(member, member->probe.left_scopes_open));
        fl_member_free(member);
    }
    tree->count = kept;
}
