#include "sources/own_environment.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/text.h"
#include "sources/procfs.h"

static bool command_contains(pid_t pid, const char *text)
{
    char path[32], words[1024];
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    ssize_t len = fl_read_small(AT_FDCWD, path, words, sizeof words);
    return len > 0 && memmem(words, (size_t)len, text, strlen(text));
}

/* The script may have called exec, and hidepid may hide its parent, "slurmstepd: [7.batch]". */
static bool is_in_batch_script(void)
{
    const char *text = getenv("SLURM_TASK_PID");
    int64_t task = text ? fl_proc_number(text) : FL_UNKNOWN;
    struct fl_stat stat;
    return task > 0 && task <= INT32_MAX && fl_read_stat((pid_t)task, &stat) &&
           (command_contains((pid_t)task, "/slurm_script") ||
            command_contains(stat.parent, ".batch]"));
}

static bool has_terminal(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return terminal >= 0 && close(terminal) == 0;
}

static char *const *without(const char *prefix)
{
    static char **list;
    static size_t capacity;
    size_t count = 0;
    for (char **entry = environ; FL_RESERVE(list, capacity, count + 1); entry++) {
        list[count] = *entry;
        if (!*entry)
            return list;
        count += !fl_starts_with(*entry, prefix);
    }
    return environ;
}

char *const *fl_own_environment(void)
{
    if (getenv("SLURM_STEP_ID") && is_in_batch_script())
        return without("SLURM_STEP_ID=");
    /* Only the shell of srun --pty has a terminal, not the tasks of the steps that it starts. */
    return getenv("SLURM_PTY_PORT") && !has_terminal() ? without("SLURM_PTY_PORT=") : environ;
}
