#include "recorder/alerts/addressees.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "recorder/alerts/roles.h"
#include "sources/activity.h"

enum {
    MAX_LISTED = 8,
    MAX_GENERATIONS = 64,
    STREAMS = 3
};

struct addressee {
    size_t parent; /* its place in the tree, or SIZE_MAX */
    bool handles, shell;
    bool above_handler;      /* a process below it, other than a shell, handles the signal */
    uint64_t pipes[STREAMS]; /* the inodes of its standard streams, or 0 */
    int64_t served;          /* what the handler holds whose pipeline it is in; or FL_UNKNOWN */
};

/* One that blocks it means to read it, unless it blocks everything, as around a fork. Bash catches
 * everything once it has an EXIT trap, and then dies. */
static bool handles(const struct fl_member *member, int signal)
{
    struct fl_signal_masks masks = fl_signal_masks(member->process.folder);
    uint64_t bit = FL_SIGNAL_BIT(signal), unusual = FL_SIGNAL_BIT(SIGVTALRM);
    if (masks.caught & bit)
        return !fl_member_is_shell(member) || !(masks.caught & unusual);
    return masks.blocked & bit && !(masks.blocked & unusual);
}

/* These mean only what a handler makes of them. Without one they would merely kill. */
static bool needs_handler(int signal)
{
    return signal == SIGUSR1 || signal == SIGUSR2 || signal >= SIGRTMIN;
}

static size_t place_of_parent(const struct fl_tree *tree, const struct fl_member *member)
{
    const struct fl_member *parent = fl_member_parent(tree, member);
    for (size_t i = 0; parent && i < tree->count; i++)
        if (tree->members[i] == parent)
            return i;
    return SIZE_MAX;
}

static void survey(const struct fl_tree *tree, int signal, struct addressee *all)
{
    for (size_t i = 0; i < tree->count; i++) {
        const struct fl_member *member = tree->members[i];
        all[i] = (struct addressee){ .parent = place_of_parent(tree, member),
                                     .handles = !member->ended && handles(member, signal),
                                     .shell = fl_member_is_shell(member) };
    }
    for (size_t i = 0; i < tree->count; i++) {
        size_t above = all[i].handles && !all[i].shell ? all[i].parent : SIZE_MAX;
        for (int up = 0; above != SIZE_MAX && up < MAX_GENERATIONS; up++, above = all[above].parent)
            all[above].above_handler = true;
    }
}

static void read_pipes(const struct fl_member *member, uint64_t *pipes)
{
    static const char *const paths[STREAMS] = { "fd/0", "fd/1", "fd/2" };
    for (size_t i = 0; i < STREAMS; i++) {
        char target[32] = "";
        if (readlinkat(member->process.folder, paths[i], target, sizeof target - 1) > 0 &&
            fl_starts_with(target, "pipe:["))
            pipes[i] = strtoull(target + strlen("pipe:["), NULL, 10);
    }
}

static bool feeds(const struct addressee *writer, const struct addressee *reader)
{
    uint64_t input = reader->pipes[0];
    return input && (input == writer->pipes[1] || input == writer->pipes[2]);
}

/* A handler needs the rest of its pipeline, such as `tee`, while it saves its work, and they end by
 * themselves when it does. One that is larger than the handler is the job, and the handler its
 * filter. */
static void follow_pipelines(const struct fl_tree *tree, struct addressee *all)
{
    for (size_t i = 0; i < tree->count; i++) {
        all[i].served = all[i].handles && !all[i].shell ? tree->members[i]->own : FL_UNKNOWN;
        read_pipes(tree->members[i], all[i].pipes);
    }
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < tree->count; i++) {
            for (size_t other = 0; other < tree->count && all[i].served == FL_UNKNOWN; other++) {
                if (all[other].served == FL_UNKNOWN || all[other].served < tree->members[i]->own ||
                    !(feeds(&all[other], &all[i]) || feeds(&all[i], &all[other])))
                    continue;
                all[i].served = all[other].served;
                grew = true;
            }
        }
    }
}

static bool takes_charge(const struct addressee *addressee)
{
    return addressee->handles && !(addressee->shell && addressee->above_handler);
}

static bool should_get(const struct addressee *all, size_t index, int signal)
{
    size_t above = all[index].parent;
    for (int up = 0; above != SIZE_MAX && up < MAX_GENERATIONS; up++, above = all[above].parent)
        if (takes_charge(&all[above]) && (!all[above].shell || needs_handler(signal)))
            return false;
    if (all[index].shell && all[index].above_handler)
        return false;
    return all[index].handles || (!needs_handler(signal) && all[index].served == FL_UNKNOWN);
}

size_t fl_signal_job(const struct fl_tree *tree, int signal, struct fl_buffer *pids)
{
    struct addressee *all = calloc(tree->count, sizeof *all);
    if (!all)
        return 0;
    survey(tree, signal, all);
    follow_pipelines(tree, all);
    size_t count = 0;
    for (size_t i = 0; i < tree->count; i++) {
        const struct fl_process *process = &tree->members[i]->process;
        struct fl_stat stat; /* that it can be read shows that the pid is still this process's */
        if (tree->members[i]->ended || !should_get(all, i, signal) ||
            fl_process_stat(process, &stat) || kill(process->pid, pids ? signal : 0))
            continue;
        if (pids && count < MAX_LISTED)
            fl_buffer_printf(pids, "%s%d", count ? ", " : "", process->pid);
        count++;
    }
    if (pids && count > MAX_LISTED)
        fl_buffer_printf(pids, " and %zu more", count - MAX_LISTED);
    free(all);
    return count;
}
