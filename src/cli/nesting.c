#include "cli/nesting.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "launch/supervisor.h"
#include "sources/launch_commands.h"

#define LONGEST_COMMAND_LINE (64 * FL_MIB)
#define FIRST_OPTION 2

static size_t count_words(char *const *words)
{
    size_t count = 0;
    while (words[count])
        count++;
    return count;
}

/* Parsing has reordered main's list, but not the kernel's copy. */
char **fl_invocation_before_launcher(const struct fl_arguments *arguments, char *const *argv)
{
    static struct fl_buffer line;
    static char **words;
    struct fl_launch_command launcher;
    fl_buffer_clear(&line);
    if (arguments->command != &fl_run_command || !fl_launch_command(argv, &launcher) ||
        fl_read_file(AT_FDCWD, "/proc/self/cmdline", &line, LONGEST_COMMAND_LINE))
        return NULL;
    size_t count = 0, capacity = 0;
    for (size_t at = 0; at < line.len; at += strlen(line.data + at) + 1) {
        if (!FL_RESERVE(words, capacity, count + 1))
            return NULL;
        words[count++] = line.data + at;
    }
    if (!words || count < FIRST_OPTION + arguments->operand_count || strcmp(words[1], "run") != 0)
        return NULL;
    count -= arguments->operand_count;
    words[strcmp(words[count - 1], "--") == 0 ? count - 1 : count] = NULL;
    return words;
}

/* These are for the launching host alone. */
static bool starts_recorders(char *const *options)
{
    for (; *options; options++)
        if (strcmp(*options, "--pbs") == 0 || fl_starts_with(*options, "--hosts"))
            return true;
    return false;
}

void fl_yield_to_wrapped_tasks(char *const *invocation, char *const *argv)
{
    size_t count = 0, wrappers = 0;
    for (; invocation && argv[count]; count++)
        wrappers += fl_is_recording_command(argv + count);
    if (!wrappers || starts_recorders(invocation + FIRST_OPTION))
        return;
    size_t options = count_words(invocation + FIRST_OPTION);
    char **words = calloc(count + wrappers * options + 1, sizeof *words), **end = words;
    for (size_t i = 0; words && i < count; i++) {
        *end++ = argv[i];
        if (i && fl_is_recording_command(argv + i - 1))
            end = mempcpy(end, invocation + FIRST_OPTION, options * sizeof *words);
    }
    fl_exec_bare(words ? words : argv);
}
