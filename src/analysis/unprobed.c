/* Notes on why Python processes have no scopes: they did not load the probe, or were filtered. */
#include <inttypes.h>
#include <string.h>

#include "analysis/crashes.h"
#include "base/clock.h"
#include "base/text.h"

/* One that was killed sooner may not have got as far as loading it. */
#define TIME_TO_START (2 * FL_SECOND)

/* The end of the command's first word if that is "python", "python3.12" or the like; or NULL. */
static const char *after_interpreter(const char *command)
{
    size_t len = *command == '\'' ? strcspn(command + 1, "'") + 1 : strcspn(command, " ");
    const char *slash = memrchr(command, '/', len), *name = slash ? slash + 1 : command;
    if (!fl_starts_with(name, "python") && !fl_starts_with(name, "pypy"))
        return NULL;
    name += strlen(name[2] == 't' ? "python" : "pypy");
    name += strspn(name, "0123456789.dmt");
    return name == command + len ? name + (*name == '\'') : NULL;
}

/* The first of the interpreter's options that is among `letters`, or 0. */
static char find_option(const char *words, const char *letters)
{
    while (fl_starts_with(words, " -") && words[2] != '-') {
        for (words += 2; *words && *words != ' '; words++) {
            if (strchr(letters, *words))
                return *words;
            if (strchr("cmWX", *words))
                return 0;
        }
    }
    return 0;
}

/* torch.compile starts these with a PYTHONPATH of its own. They run nothing of the user's. */
static bool is_compiler_helper(const char *command)
{
    return strstr(command, "/torch/_inductor/") || strstr(command, "from ctypes import cdll");
}

/* Until its exec, a child has its parent's command, and a brief one may never be seen with its own.
 * Nor has one that used no CPU time run any Python. */
static bool was_only_glimpsed(const struct fl_facts *facts, const struct fl_process_facts *process,
                              int64_t age)
{
    const struct fl_process_facts *parent =
        age < TIME_TO_START ? fl_parent_of(facts, process) : NULL;
    return parent && (process->cpu <= 0 || strcmp(parent->command, process->command) == 0);
}

static bool was_missed(const struct fl_facts *facts, const struct fl_process_facts *process)
{
    const char *options = after_interpreter(process->command);
    int64_t age = fl_or(process->end, fl_or(process->node->stream->last_time, 0)) - process->start;
    return options && !process->probed && !process->forked &&
           !is_compiler_helper(process->command) && !find_option(options, "Vh") &&
           !fl_starts_with(options, " --version") &&
           (process->exit_code != FL_UNKNOWN || age >= TIME_TO_START) && process->node->job &&
           strcmp(fl_attrs_text(process->node->job->attrs, "injection", "outside"), "outside") !=
               0 &&
           !was_only_glimpsed(facts, process, age);
}

/* Why a probe that did load could not share its memory; or NULL. */
static const char *refusal(const struct fl_node *node)
{
    return node && node->job ? fl_attrs_text(node->job->attrs, "probe_error", NULL) : NULL;
}

static void explain(struct fl_buffer *out, const struct fl_process_facts *process)
{
    char option = find_option(after_interpreter(process->command), "IES");
    if (strcmp(fl_attrs_text(process->node->job->attrs, "injection", ""), "missing") == 0)
        fl_buffer_puts(out, "this installation of floodline lacks its Python package");
    else if (refusal(process->node))
        fl_buffer_puts(out, refusal(process->node));
    else if (option)
        fl_buffer_printf(out, "Python's -%c keeps the probe out", option);
    else
        fl_buffer_puts(out, "that takes CPython 3.9 or newer with its GIL, and the PYTHONPATH and "
                            "FLOODLINE_PROBE that floodline set");
}

static void note_empty_trace(struct fl_analysis *analysis)
{
    bool traced = false;
    for (size_t i = 0; i < analysis->facts.process_count; i++)
        traced |= fl_attrs_number(analysis->facts.processes[i].track->attrs, "traced") == 1;
    for (size_t i = 0; i < analysis->scopes.sites.count; i++)
        traced &= analysis->scopes.sites.items[i].total.scope.origin != FL_ORIGIN_CALL;
    if (traced && !analysis->scopes.open_count)
        fl_add_note(analysis, "no traced call passed the filters; see 'floodline trace --help'");
}

int fl_find_unprobed(struct fl_analysis *analysis)
{
    note_empty_trace(analysis);
    const struct fl_process_facts *largest = NULL;
    size_t count = 0;
    for (size_t i = 0; i < analysis->facts.process_count; i++) {
        const struct fl_process_facts *process = &analysis->facts.processes[i];
        if (was_missed(&analysis->facts, process) &&
            (!count++ || process->peak_rss > largest->peak_rss))
            largest = process;
    }
    if (!largest && refusal(analysis->node))
        fl_add_note(analysis, "pid %" PRId64 " could not be probed for scopes: %s",
                    fl_attrs_number(analysis->node->job->attrs, "probe_error_pid"),
                    refusal(analysis->node));
    if (!largest)
        return 0;
    struct fl_buffer text = { 0 };
    fl_name_process(&text, &analysis->facts, largest);
    if (count > 1)
        fl_buffer_printf(&text, " and %zu more", count - 1);
    fl_buffer_puts(&text, " could not be probed for scopes and phases: ");
    explain(&text, largest);
    fl_add_note(analysis, "%s", fl_buffer_text(&text));
    fl_buffer_free(&text);
    return 0;
}
