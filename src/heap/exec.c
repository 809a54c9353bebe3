/* Sees to the LD_PRELOAD of each program that the job starts: the library comes before any
 * allocator, and is left out where it would do harm. This may run in the child of a vfork. */
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "heap/next.h"
#include "probe/probe.h"
#include "sources/preload.h"

#define PRELOAD "LD_PRELOAD="

/* What is larger is not copied to the stack, and stays as it is. */
enum {
    MOST_VARIABLES = 4096,
    LONGEST_LIST = 8192,
};

struct launch {
    enum {
        EXECV,
        EXECVE,
        SPAWN
    } way;
    bool search;
    const char *program;
    char *const *arguments, *const *environment;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static void tell(pid_t pid, enum fl_heap_excuse excuse)
{
    const struct fl_probe *probe = fl_listening_probe();
    if (excuse && probe)
        probe->excuse_heap(pid, excuse);
}

static int go(const struct launch *launch, char *const *environment, enum fl_heap_excuse excuse)
{
    const char *program = launch->program;
    if (launch->way == SPAWN) {
        pid_t own, *pid = launch->pid ? launch->pid : &own;
        int error = (launch->search ? fl_next.posix_spawnp : fl_next.posix_spawn)(
            pid, program, launch->actions, launch->attributes, launch->arguments, environment);
        if (!error)
            tell(*pid, excuse);
        return error;
    }
    tell(0, excuse);
    if (launch->way == EXECV && environment == environ)
        return (launch->search ? fl_next.execvp : fl_next.execv)(program, launch->arguments);
    return (launch->search ? fl_next.execvpe : fl_next.execve)(program, launch->arguments,
                                                               environment);
}

/* Every LD_PRELOAD gives way to `setting`, or goes if that is empty. */
static int go_with(const struct launch *launch, size_t count, char *setting,
                   enum fl_heap_excuse excuse)
{
    char *environment[count + 1], **end = environment;
    for (char *const *entry = launch->environment; *entry; entry++) {
        if (!fl_starts_with(*entry, PRELOAD))
            *end++ = *entry;
        else if (setting[strlen(PRELOAD)])
            *end++ = setting;
    }
    *end = NULL;
    return go(launch, environment, excuse);
}

static int start(const struct launch *launch)
{
    fl_find_next();
    const char *list = "", *library = "";
    size_t count = 0;
    for (char *const *entry = launch->environment; entry && *entry; entry++, count++) {
        if (fl_starts_with(*entry, PRELOAD))
            list = *entry + strlen(PRELOAD);
        else if (fl_starts_with(*entry, FL_HEAP_VARIABLE "="))
            library = *entry + sizeof FL_HEAP_VARIABLE;
    }
    size_t size = fl_preload_size(list, library);
    if (!*list || !*library || !launch->program || count > MOST_VARIABLES || size > LONGEST_LIST)
        return go(launch, launch->environment, FL_HEAP_POSSIBLE);
    int saved_errno = errno;
    struct fl_preload_plan plan = fl_plan_preload(launch->program, launch->search, list);
    /* As after a chroot, or a change of user. */
    if (!plan.leaves_out && access(library, R_OK))
        plan = (struct fl_preload_plan){ .excuse = FL_NO_HEAP_UNREADABLE, .leaves_out = true };
    errno = saved_errno;
    char setting[strlen(PRELOAD) + size], *value = stpcpy(setting, PRELOAD);
    fl_compose_preload(value, list, library, plan);
    return strcmp(value, list) == 0 ? go(launch, launch->environment, plan.excuse)
                                    : go_with(launch, count, setting, plan.excuse);
}

static int replace(int way, bool search, const char *program, char *const *arguments,
                   char *const *environment)
{
    return start(
        &(struct launch){ way, search, program, arguments, environment, NULL, NULL, NULL });
}

static int replace_by_list(int way, bool search, const char *program, const char *first,
                           va_list rest)
{
    va_list copy;
    va_copy(copy, rest);
    size_t count = 0;
    for (const char *word = first; word; word = va_arg(copy, const char *))
        count++;
    va_end(copy);
    char *arguments[count + 1];
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    return replace(way, search, program, arguments,
                   way == EXECVE ? va_arg(rest, char **) : environ);
}

#define LISTED(name, way, search)                                                                  \
    FL_EXPORTED int name(const char *program, const char *first, ...)                              \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = replace_by_list(way, search, program, first, rest);                           \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

#define SPAWNING(name, search)                                                                     \
    FL_EXPORTED int name(                                                                          \
        pid_t *pid, const char *program, const posix_spawn_file_actions_t *actions,                \
        const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[])   \
    {                                                                                              \
        return start(&(struct launch){ SPAWN, search, program, arguments, environment, pid,        \
                                       actions, attributes });                                     \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
LISTED(execl, EXECV, false)
LISTED(execlp, EXECV, true)
LISTED(execle, EXECVE, false)
SPAWNING(posix_spawn, false)
SPAWNING(posix_spawnp, true)

FL_EXPORTED int execv(const char *program, char *const arguments[])
{
    return replace(EXECV, false, program, arguments, environ);
}

FL_EXPORTED int execvp(const char *program, char *const arguments[])
{
    return replace(EXECV, true, program, arguments, environ);
}

FL_EXPORTED int execve(const char *program, char *const arguments[], char *const environment[])
{
    return replace(EXECVE, false, program, arguments, environment);
}

FL_EXPORTED int execvpe(const char *program, char *const arguments[], char *const environment[])
{
    return replace(EXECVE, true, program, arguments, environment);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
