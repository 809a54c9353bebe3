#include "recorder/alerts/addressees.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "recorder/alerts/roles.h"

enum {
    MAX_LISTED = 8,
    MAX_GENERATIONS = 64
};

struct addressee {
    size_t parent; /* its place in the tree, or SIZE_MAX */
    bool handles, shell;
    bool above_handler; /* a process below it, other than a shell, handles the signal */
};

static bool in_mask(const char *status, const char *label, int signal)
{
    const char *line = strstr(status, label);
    return line && strtoull(line + strlen(label), NULL, 16) >> (signal - 1) & 1;
}

/* One that blocks it means to read it, unless it blocks everything, as around a fork. Bash catches
 * everything once it has an EXIT trap, and then dies. */
static bool handles(const struct fl_member *member, int signal)
{
    char status[8192];
    if (fl_read_small(member->process.folder, "status", status, sizeof status) <= 0)
        return false;
    if (in_mask(status, "\nSigCgt:", signal))
        return !fl_member_is_shell(member) || !in_mask(status, "\nSigCgt:", SIGVTALRM);
    return in_mask(status, "\nSigBlk:", signal) && !in_mask(status, "\nSigBlk:", SIGVTALRM);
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
    return all[index].handles || !needs_handler(signal);
}

size_t fl_signal_job(const struct fl_tree *tree, int signal, struct fl_buffer *pids)
{
    struct addressee *all = calloc(tree->count, sizeof *all);
    if (!all)
        return 0;
    survey(tree, signal, all);
    size_t count = 0;
    for (size_t i = 0; i < tree->count; i++) {
        const struct fl_process *process = &tree->members[i]->process;
        struct fl_stat stat; /* that it can be read shows that the pid is still this process's */
        if (tree->members[i]->ended || !should_get(all, i, signal) ||
            fl_process_stat(process, &stat) || kill(process->pid, signal))
            continue;
        if (count < MAX_LISTED)
            fl_buffer_printf(pids, "%s%d", count ? ", " : "", process->pid);
        count++;
    }
    if (count > MAX_LISTED)
        fl_buffer_printf(pids, " and %zu more", count - MAX_LISTED);
    free(all);
    return count;
}
