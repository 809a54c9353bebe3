#include "recorder/ranking.h"

#include <string.h>

#include "base/array.h"
#include "recording/ring.h"
#include "sources/launchers.h"

#define MOST_GENERATIONS 64
#define LOCAL_RANK_BITS 64

static bool is_by_torchrun(struct fl_rank rank)
{
    return rank.launcher == FL_BY_TORCHRUN && rank.restart != FL_UNKNOWN;
}

static const char *source_of(struct fl_rank rank)
{
    static const char *const names[] = {
        [FL_BY_TORCHRUN] = "RANK",   [FL_BY_OPEN_MPI] = "Open MPI",
        [FL_BY_MVAPICH] = "MVAPICH", [FL_BY_PMI] = "PMI",
        [FL_BY_PALS] = "PALS",       [FL_BY_PMIX] = "PMIx",
        [FL_BY_ALPS] = "ALPS",       [FL_BY_SLURM] = "Slurm",
        [FL_BY_PBS] = "PBS",         [FL_NO_LAUNCHER] = "",
        [FL_BY_FLAGS] = "flags",     [FL_BY_DISTRIBUTED] = "torch.distributed",
    };
    if (is_by_torchrun(rank))
        return "torchrun";
    return (size_t)rank.launcher < FL_COUNT(names) ? names[rank.launcher] : "";
}

static bool is_overruled(const struct fl_session *session, struct fl_rank rank)
{
    return session->ranking.outer && strcmp(source_of(rank), session->ranking.outer) == 0;
}

void fl_ranking_set(struct fl_session *session, struct fl_member *member, struct fl_rank rank)
{
    if (rank.rank == FL_UNKNOWN || is_overruled(session, rank))
        return;
    member->identity.rank = rank;
    fl_writer_annotate(
        session->writer, member->track,
        FL_ATTRS(FL_NUMBER("rank", rank.rank), FL_NUMBER("local_rank", rank.local_rank),
                 FL_NUMBER("world_size", rank.world_size), FL_NUMBER("restart", rank.restart),
                 FL_TEXT("ranked_by", source_of(rank))));
}

/* A rank may start a smaller job of its own, which is then its worker. One that starts a larger
 * job, or torchrun's workers, was only a launcher, as are all that got their ranks as it did. */
static bool change_rank(struct fl_session *session, struct fl_member *member, struct fl_rank rank)
{
    struct fl_rank held = member->identity.rank;
    bool sized = held.rank != FL_UNKNOWN && rank.world_size != FL_UNKNOWN;
    if (sized && rank.world_size < held.world_size)
        return false;
    bool larger =
        held.world_size == FL_UNKNOWN ? rank.rank != held.rank : rank.world_size > held.world_size;
    bool launched = sized && (larger || is_by_torchrun(rank));
    if (launched && !session->ranking.outer && strcmp(source_of(held), source_of(rank)) != 0) {
        session->ranking.outer = source_of(held);
        fl_writer_annotate(session->writer, session->job,
                           FL_ATTRS(FL_TEXT("launchers_ranked_by", session->ranking.outer)));
    }
    fl_ranking_set(session, member, rank);
    session->ranking.unsettled = true;
    return true;
}

void fl_ranking_read(struct fl_session *session, struct fl_member *member, char *const *environment)
{
    struct fl_rank rank = fl_environment_rank(environment), held = member->identity.rank;
    bool inherited = held.rank != FL_UNKNOWN && held.origin == rank.origin;
    if (rank.rank == FL_UNKNOWN || inherited || is_overruled(session, rank) ||
        !change_rank(session, member, rank) || !is_by_torchrun(rank))
        return;
    member->identity.uncounted = true;
    if (!session->ranking.job_is_named)
        fl_writer_annotate(session->writer, session->job,
                           FL_ATTRS(FL_TEXT("job_id", fl_environment_job_id(environment))));
    session->ranking.job_is_named = true;
}

bool fl_ranking_take_report(struct fl_session *session, struct fl_member *member, const void *bytes,
                            size_t size)
{
    struct fl_rank_report report;
    if (size != sizeof report)
        return false;
    memcpy(&report, bytes, sizeof report);
    if (report.rank >= report.world_size || report.world_size > FL_MOST_RANKS)
        return false;
    struct fl_rank rank = member->identity.rank;
    if (report.world_size == 1 && rank.rank != FL_UNKNOWN)
        return true;
    if (rank.rank == report.rank && rank.world_size == report.world_size) {
        member->identity.knows_rank = true;
        return true;
    }
    if (rank.rank == FL_UNKNOWN)
        rank.local_rank = rank.restart = FL_UNKNOWN;
    rank.rank = report.rank;
    rank.world_size = report.world_size;
    rank.launcher = FL_BY_DISTRIBUTED;
    if (change_rank(session, member, rank))
        member->identity.knows_rank = member->identity.has_news = true;
    return true;
}

/* torchrun counts only the restarts that its own workers caused, not those for another node's. */
static void count_restart(struct fl_tree *tree, struct fl_member *member)
{
    struct fl_member *agent = fl_tree_find(tree, member->stat.parent);
    struct fl_rank rank = member->identity.rank;
    if (agent && !agent->ended && !agent->identity.known)
        return;
    member->identity.uncounted = false;
    if (!agent || rank.local_rank < 0 || rank.local_rank >= LOCAL_RANK_BITS)
        return;
    if (agent->identity.rank.origin == rank.origin) { /* no agent, but the rank's own shell */
        fl_ranking_set(tree->session, member, agent->identity.rank);
        return;
    }
    uint64_t place = UINT64_C(1) << rank.local_rank;
    int64_t restart = agent->identity.restarts + !!(agent->identity.local_ranks & place);
    rank.restart = fl_max(restart, rank.restart);
    if (rank.restart > agent->identity.restarts)
        agent->identity.local_ranks = 0;
    agent->identity.restarts = rank.restart;
    agent->identity.local_ranks |= place;
    if (rank.restart != member->identity.rank.restart) {
        fl_ranking_set(tree->session, member, rank);
        member->identity.has_news = true;
    }
}

/* A worker that was born before its rank knew which it is. */
static void follow_ancestor(struct fl_tree *tree, struct fl_member *member)
{
    const struct fl_member *above = member;
    for (int i = 0; above && !above->identity.has_news && i < MOST_GENERATIONS; i++)
        above = above->identity.knows_rank ? NULL : fl_tree_find(tree, above->stat.parent);
    if (above && above != member && above->identity.has_news &&
        (member->identity.rank.rank == FL_UNKNOWN ||
         member->identity.rank.origin == above->identity.rank.origin))
        fl_ranking_set(tree->session, member, above->identity.rank);
}

void fl_ranking_settle(struct fl_tree *tree)
{
    struct fl_session *session = tree->session;
    if (!session->ranking.unsettled)
        return;
    session->ranking.unsettled = false;
    for (size_t i = 0; i < tree->count; i++) {
        struct fl_member *member = tree->members[i];
        if (is_overruled(session, member->identity.rank))
            member->identity.rank = fl_environment_rank(NULL);
        if (member->identity.uncounted)
            count_restart(tree, member);
        session->ranking.unsettled |= member->identity.uncounted;
    }
    for (size_t i = 0; i < tree->count; i++)
        follow_ancestor(tree, tree->members[i]);
    for (size_t i = 0; i < tree->count; i++)
        tree->members[i]->identity.has_news = false;
}
