/* Asks binutils' addr2line, where there is no libdw. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "symbols/lines.h"
#include "symbols/protocol.h"

static bool find_program(char path[static PATH_MAX])
{
    const char *folders = getenv("PATH");
    for (const char *at = folders ? folders : "/usr/bin"; *at; at += *at == ':') {
        int len = (int)strcspn(at, ":");
        snprintf(path, PATH_MAX, "%.*s/addr2line", len, at);
        if (*at == '/' && access(path, X_OK) == 0)
            return true;
        at += len;
    }
    return false;
}

bool fl_has_addr2line(void)
{
    char path[PATH_MAX];
    return find_program(path);
}

static _Noreturn void become_addr2line(const char *program, int fd, int output,
                                       const struct fl_frame_names *names)
{
    static char offsets[FL_MOST_ASKED][20];
    char *arguments[FL_MOST_ASKED + 5] = { "addr2line", "-afi", "-e", "/proc/self/fd/0" };
    for (size_t i = 0; i < names->count && i < FL_MOST_ASKED; i++) {
        snprintf(offsets[i], sizeof offsets[i], "0x%" PRIx64, names->items[i].offset);
        arguments[4 + i] = offsets[i];
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    unsetenv("DEBUGINFOD_URLS");
    if (dup2(fd, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0)
        execv(program, arguments);
    _exit(1);
}

/* `place` is "FILE:LINE", perhaps with a remark after it, and "??" stands for what is unknown. */
static void add_location(struct fl_frame_name *name, const char *function, char *place)
{
    char *colon = strrchr(place, ':');
    unsigned long line = colon ? strtoul(colon + 1, NULL, 10) : 0;
    if (!line) /* it then names the nearest symbol, however far that is */
        return;
    *colon = '\0';
    fl_frame_name_add(name, strcmp(function, "??") ? function : NULL,
                      strcmp(place, "??") ? place : NULL, (uint32_t)line);
}

/* Each address comes back, and after it two lines for each location. */
static void read_output(FILE *output, struct fl_frame_names *names)
{
    char *function = NULL, *place = NULL;
    size_t function_size = 0, place_size = 0, seen = 0;
    while (getline(&function, &function_size, output) > 0) {
        function[strcspn(function, "\n")] = '\0';
        if (fl_starts_with(function, "0x"))
            seen++;
        else if (getline(&place, &place_size, output) > 0 && seen && seen <= names->count)
            add_location(&names->items[seen - 1], function, place);
    }
    free(function);
    free(place);
}

bool fl_lines_by_addr2line(int fd, struct fl_frame_names *names)
{
    char program[PATH_MAX];
    int channel[2], status = 1;
    if (!find_program(program) || pipe2(channel, O_CLOEXEC))
        return false;
    pid_t child = fork();
    if (child == 0)
        become_addr2line(program, fd, channel[1], names);
    close(channel[1]);
    FILE *output = fdopen(channel[0], "r");
    if (output) {
        read_output(output, names);
        fclose(output);
    } else {
        close(channel[0]);
    }
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}
