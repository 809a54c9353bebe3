#include "launch/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/array.h"
#include "base/descriptors.h"
#include "base/io.h"

struct fl_helpers *fl_helpers_create(void)
{
    void *memory = mmap(NULL, sizeof(struct fl_helpers), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static int find_slot(const struct fl_helpers *helpers, pid_t pid)
{
    for (int slot = 0; slot < FL_MAX_HELPERS; slot++)
        if (helpers->pids[slot] == pid)
            return slot;
    return -1;
}

size_t fl_helpers_count(const struct fl_helpers *helpers)
{
    size_t count = 0;
    for (int slot = 0; slot < FL_MAX_HELPERS; slot++)
        count += helpers->pids[slot] != 0;
    return count;
}

bool fl_helpers_contain(const struct fl_helpers *helpers, pid_t pid)
{
    return find_slot(helpers, pid) >= 0;
}

void fl_helpers_remove(struct fl_helpers *helpers, pid_t pid)
{
    int slot = find_slot(helpers, pid);
    if (slot >= 0)
        helpers->pids[slot] = 0;
}

pid_t fl_helper_fork(struct fl_helpers *helpers, const struct fl_helper *helper)
{
    int slot = find_slot(helpers, 0);
    if (slot < 0)
        return -EAGAIN;
    helpers->spawning = true;
    pid_t pid = fork();
    if (pid < 0)
        pid = -errno;
    else if (!helper->in_job_group)
        setpgid(pid, pid); /* on both sides, since either may run first */
    if (pid == 0) {
        prctl(PR_SET_NAME, helper->name);
        fl_keep_only_descriptors(helper->keep, helper->keep_count);
        return 0;
    }
    if (pid > 0)
        helpers->pids[slot] = pid;
    helpers->spawning = false;
    return pid;
}

/* How many bytes from argv[0] on the kernel shows as the command line; 0 if unknown. */
static size_t title_room(void)
{
    enum {
        NAME_FIELD = 2,
        ARG_START_FIELD = 48
    };
    char stat[2048];
    fl_read_small(AT_FDCWD, "/proc/self/stat", stat, sizeof stat);
    char *next = strrchr(stat, ')');
    for (int field = NAME_FIELD; next && field < ARG_START_FIELD; field++)
        next = strchr(next + 1, ' ');
    if (!next)
        return 0;
    uintptr_t start = strtoull(next, &next, 10);
    uintptr_t end = strtoull(next, NULL, 10);
    uintptr_t first = (uintptr_t)program_invocation_name;
    return start <= first && first < end ? end - first : 0;
}

void fl_helper_set_title(const char *name, char *const *arguments)
{
    struct fl_buffer title = { 0 };
    fl_buffer_puts(&title, name);
    for (; arguments && *arguments; arguments++)
        fl_buffer_printf(&title, " %s", *arguments);
    size_t room = title_room();
    if (room) {
        memset(program_invocation_name, 0, room);
        snprintf(program_invocation_name, room, "%s", fl_buffer_text(&title));
    }
    fl_buffer_free(&title);
}

void fl_warn(struct fl_helpers *helpers, const char *format, ...)
{
    /* Warnings stuck on stderr must leave a place for a relay. */
    if (fl_helpers_count(helpers) >= FL_MAX_HELPERS - 1)
        return;
    char text[1280];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    struct pollfd out = { .fd = STDERR_FILENO, .events = POLLOUT };
    pid_t pid = fl_helper_fork(
        helpers, &(struct fl_helper){ .name = "fl-warning", .keep = &out.fd, .keep_count = 1 });
    if (pid == 0 || (pid < 0 && poll(&out, 1, 0) > 0))
        fl_say("%s", text);
    if (pid == 0)
        _exit(0);
}
