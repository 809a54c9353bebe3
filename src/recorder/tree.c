#include "recorder/tree.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "recorder/identity.h"
#include "recorder/tree_endings.h"

#define CATCH_UP_PERIOD (100 * FL_MILLISECOND)

void fl_tree_open(struct fl_tree *tree, struct fl_session *session, int events,
                  const struct fl_recorder_options *options)
{
    *tree = (struct fl_tree){
        .session = session,
        .visible = fl_procfs_is_ours(),
        .events = events,
        .heard_until = INT64_MAX,
        .self = getpid(),
        .shared = options->shared != NULL,
        .health = { .source = "processes", .track = session->host },
    };
    fl_health_report(&tree->health, session, tree->visible ? FL_HEALTHY : FL_UNHEALTHY,
                     tree->visible ? NULL : "/proc does not show this pid namespace");
    fl_new_pids_open(&tree->new_pids);
}

static size_t position(const struct fl_tree *tree, pid_t pid)
{
    size_t low = 0, high = tree->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (tree->members[middle]->process.pid < pid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A reused pid is inserted before its ended namesake, so this finds the newest. */
struct fl_member *fl_tree_find(const struct fl_tree *tree, pid_t pid)
{
    size_t at = position(tree, pid);
    return at < tree->count && tree->members[at]->process.pid == pid ? tree->members[at] : NULL;
}

/* Takes over `member`, whose stat has been read if it could be. */
static struct fl_member *insert(struct fl_tree *tree, struct fl_member *member)
{
    if (!FL_RESERVE(tree->members, tree->capacity, tree->count + 1)) {
        fl_member_free(member);
        return NULL;
    }
    struct fl_session *session = tree->session;
    pid_t pid = member->process.pid;
    size_t at = position(tree, pid);
    memmove(tree->members + at + 1, tree->members + at,
            (tree->count++ - at) * sizeof(struct fl_member *));
    tree->members[at] = member;
    member->first_seen = fl_session_now(session);
    bool seen = member->stat.threads > 0;
    int64_t born = tree->root ? member->first_seen : 0;
    if (seen)
        born = fl_ticks_to_time(member->stat.start_ticks) - session->boot_origin;
    member->track = fl_writer_track(
        session->writer, "process", session->job,
        FL_ATTRS(FL_NUMBER("pid", pid ? pid : FL_UNKNOWN),
                 FL_NUMBER("ppid", seen ? member->stat.parent : FL_UNKNOWN),
                 FL_NUMBER("start_ticks", seen ? member->stat.start_ticks : FL_UNKNOWN),
                 FL_TIME("start", fl_min(fl_max(born, 0), member->first_seen))));
    if (member->process.pidfd >= 0)
        epoll_ctl(tree->events, EPOLL_CTL_ADD, member->process.pidfd,
                  &(struct epoll_event){ EPOLLIN | EPOLLONESHOT, { .u64 = (uint64_t)pid } });
    return member;
}

static int add(struct fl_tree *tree, pid_t pid, struct fl_member *parent, struct fl_member **added)
{
    struct fl_member *member = fl_member_create(pid);
    int result = member ? fl_process_open(&member->process, pid, &member->stat) : -ENOMEM;
    if (result) {
        fl_member_free(member);
        return result;
    }
    if (!(*added = insert(tree, member)))
        return -ENOMEM;
    if (parent && member->stat.forked) {
        parent->sharing.has_forked = true;
        member->stacks.is_python = parent->stacks.is_python;
        if (!fl_member_sample(parent, tree->session, fl_session_now(tree->session), false))
            fl_tree_end(tree, parent);
    }
    fl_member_first_sample(member, parent);
    if (tree->resumed && fl_ticks_to_time(member->stat.start_ticks) < tree->session->boot_origin)
        member->spike = (struct fl_spike){ 0 }; /* it happened before we came */
    fl_identity_inherit(tree->session, member, parent);
    return 0;
}

bool fl_tree_add_adopter(struct fl_tree *tree, pid_t pid, const struct fl_helpers *helpers)
{
    if (!FL_RESERVE(tree->adopters, tree->adopter_capacity, tree->adopter_count + 1))
        return false;
    tree->adopters[tree->adopter_count++] = (struct fl_adopter){ pid, helpers };
    return true;
}

static struct fl_adopter *find_adopter(const struct fl_tree *tree, pid_t pid)
{
    for (size_t i = 0; i < tree->adopter_count; i++)
        if (tree->adopters[i].pid == pid)
            return &tree->adopters[i];
    return NULL;
}

void fl_tree_remove_adopter(struct fl_tree *tree, pid_t pid)
{
    struct fl_adopter *adopter = find_adopter(tree, pid);
    if (adopter)
        *adopter = tree->adopters[--tree->adopter_count];
}

static bool is_helper(const struct fl_adopter *adopter, pid_t pid)
{
    for (size_t i = 0; i < FL_MAX_HELPERS; i++)
        if (atomic_load(&adopter->helpers->pids[i]) == pid)
            return true;
    return false;
}

static bool consider(void *context, pid_t pid)
{
    struct fl_tree *tree = context;
    struct fl_member *known = fl_tree_find(tree, pid), *added;
    if ((known && !known->ended) || pid == tree->self)
        return true;
    struct fl_stat stat;
    /* Most new pids on a busy host are gone already, and this is the cheapest way to ask. */
    if ((getpgid(pid) < 0 && errno == ESRCH) || !fl_read_stat(pid, &stat))
        return false;
    if (stat.thread || !stat.threads || (known && known->stat.start_ticks == stat.start_ticks))
        return true;
    struct fl_member *parent = fl_tree_find(tree, stat.parent);
    if (parent && parent->ended)
        parent = NULL;
    const struct fl_adopter *adopter = find_adopter(tree, stat.parent);
    if (adopter && atomic_load(&adopter->helpers->spawning))
        return false; /* it may be a helper that is not listed yet: ask again */
    bool orphan = adopter && !is_helper(adopter, pid);
    if (!parent && !orphan)
        return true;
    int result = add(tree, pid, parent, &added);
    if (result && result != -ENOENT && result != -ESRCH) {
        fl_writer_lost(tree->session->writer, !tree->searching);
        tree->refusal = result;
    }
    return true;
}

static void crown(struct fl_tree *tree, struct fl_member *root)
{
    tree->root = root;
    root->root = true;
    fl_writer_annotate(tree->session->writer, root->track, FL_ATTRS(FL_NUMBER("root", 1)));
}

struct fl_member *fl_tree_start(struct fl_tree *tree, pid_t root)
{
    /* Where other tasks are being sampled, it may have been taken for an orphan. */
    struct fl_member *member = fl_tree_find(tree, root);
    if (member && member->root)
        member = NULL;
    if (!member && (!tree->visible || add(tree, root, NULL, &member))) {
        member = fl_member_create(root);
        member = member ? insert(tree, member) : NULL;
    }
    if (!member)
        return NULL;
    crown(tree, member);
    member->supervised = member->wanted = true;
    tree->unknown_roots++;
    member->status_known = false; /* until its supervisor says so */
    fl_tree_choose_root(tree);
    return member;
}

/* Once pids have wrapped round, a child can be listed before its parent. */
static void find_all(struct fl_tree *tree)
{
    size_t known;
    int passes = 0;
    do {
        known = tree->count;
        fl_all_pids_visit(consider, tree);
    } while (tree->count > known && ++passes < 8);
}

void fl_tree_adopt(struct fl_tree *tree, pid_t pid, int64_t start_ticks)
{
    const struct fl_member *known = fl_tree_find(tree, pid);
    struct fl_stat stat;
    if ((known && known->stat.start_ticks == start_ticks) || !fl_read_stat(pid, &stat) ||
        stat.start_ticks != start_ticks)
        return;
    struct fl_member *parent = fl_tree_find(tree, stat.parent), *member;
    if (!add(tree, pid, parent && !parent->ended ? parent : NULL, &member) &&
        fl_ticks_to_time(start_ticks) < tree->session->boot_origin)
        member->spike = (struct fl_spike){ 0 }; /* it happened before we came */
}

bool fl_tree_attach(struct fl_tree *tree, pid_t root)
{
    struct fl_member *member;
    if (!tree->visible || add(tree, root, NULL, &member))
        return false;
    crown(tree, member);
    find_all(tree);
    for (size_t i = 0; i < tree->count; i++)
        tree->members[i]->spike = (struct fl_spike){ 0 }; /* it happened before we came */
    return true;
}

static void search_for_the_missed(struct fl_tree *tree)
{
    int refusal = tree->refusal;
    tree->refusal = 0;
    tree->searching = true;
    fl_all_pids_visit(consider, tree);
    tree->searching = false;
    for (size_t i = 0; i < tree->count; i++) {
        const struct fl_member *member = tree->members[i];
        if (!member->ended && member->process.pid && member->process.stat < 0)
            tree->refusal = refusal; /* known by its probe alone */
    }
}

void fl_tree_discover(struct fl_tree *tree)
{
    if (!tree->visible || !tree->root)
        return;
    int64_t now = fl_now();
    fl_new_pids_visit(&tree->new_pids, now, consider, tree);
    if (tree->behind && now >= tree->next_catch_up) {
        tree->behind = false;
        find_all(tree);
        tree->next_catch_up = fl_now() + CATCH_UP_PERIOD;
    }
    if (fl_health_wants_repair(&tree->health, now - tree->session->origin))
        search_for_the_missed(tree);
    else if (tree->health.state != FL_HEALTHY)
        return;
    const char *reason = tree->refusal == -EMFILE || tree->refusal == -ENFILE
                             ? "the recorder ran out of descriptors"
                             : "their files in /proc could not be opened";
    fl_health_report(&tree->health, tree->session, tree->refusal ? FL_DEGRADED : FL_HEALTHY,
                     tree->refusal ? reason : NULL);
}

static void sample(struct fl_tree *tree, struct fl_member *member, int64_t now, bool thorough)
{
    if (!member->ended && member->process.stat >= 0 &&
        !fl_member_sample(member, tree->session, now, thorough))
        fl_tree_end(tree, member);
}

void fl_tree_sample(struct fl_tree *tree, int64_t now, bool thorough)
{
    for (size_t i = 0; i < tree->count; i++)
        sample(tree, tree->members[i], now, thorough);
}

void fl_tree_check_exit(struct fl_tree *tree, pid_t pid)
{
    struct fl_member *member = fl_tree_find(tree, pid);
    if (member)
        sample(tree, member, fl_session_now(tree->session), true);
}

static struct fl_member *add_by_its_word(struct fl_tree *tree, pid_t pid, pid_t parent_pid)
{
    struct fl_member *member = fl_member_create(pid);
    if (!member || !insert(tree, member))
        return NULL;
    fl_writer_annotate(tree->session->writer, member->track,
                       FL_ATTRS(FL_NUMBER("ppid", parent_pid > 0 ? parent_pid : FL_UNKNOWN)));
    fl_identity_inherit(tree->session, member, fl_tree_find(tree, parent_pid));
    fl_tree_check_unseen(tree, member);
    return member;
}

struct fl_member *fl_tree_admit(struct fl_tree *tree, pid_t pid, pid_t parent)
{
    struct fl_member *member = pid ? fl_tree_find(tree, pid) : NULL;
    if (member && !member->ended) {
        fl_tree_check_exit(tree, pid); /* it may have called exec since we looked */
        return member;
    }
    if (!pid || !tree->visible || (getpgid(pid) < 0 && errno == ESRCH))
        return member ? member : add_by_its_word(tree, pid, parent);
    /* Its ancestors first, and a new process that has the pid of one that ended. */
    fl_tree_discover(tree);
    consider(tree, pid);
    member = fl_tree_find(tree, pid);
    if (member)
        return member;
    /* No descendant that we know of. Its parent shows that a stranger has not taken its pid. */
    struct fl_stat stat;
    bool same = fl_read_stat(pid, &stat) && !stat.thread && stat.parent == parent;
    return same && !add(tree, pid, NULL, &member) ? member : add_by_its_word(tree, pid, parent);
}

/* An orphan that came and went between two looks is worth a track only if it was killed. */
struct fl_member *fl_tree_add_unseen(struct fl_tree *tree, const struct fl_message *message,
                                     const struct fl_stat *stat)
{
    struct fl_member *member = WIFSIGNALED(message->status) ? fl_member_create(message->pid) : NULL;
    if (!member)
        return NULL;
    member->stat = *stat;
    if ((member = insert(tree, member)))
        fl_identity_inherit(tree->session, member, NULL);
    return member;
}

void fl_tree_close(struct fl_tree *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        fl_identity_release(tree->session, tree->members[i]);
        if (!tree->members[i]->ended)
            fl_tree_record_totals(tree, tree->members[i]);
        fl_member_free(tree->members[i]);
    }
    fl_health_finish(&tree->health, tree->session);
    free(tree->members);
    free(tree->adopters);
    fl_new_pids_close(&tree->new_pids);
}
