/* Notes on why stacks could not be read, and what to do about it. */
#include <string.h>

#include "analysis/analysis.h"
#include "base/array.h"

enum {
    YAMA_DESCENDANTS = 1
};

static const struct {
    const char *outcome, *what, *why, *why_under_yama;
} troubles[] = {
    { "denied", "stacks", "the kernel does not let floodline read its memory; see 'floodline info'",
      "kernel.yama.ptrace_scope keeps floodline out of a process that has no probe; use 'floodline "
      "run' without --outside, or ask for ptrace_scope 0" },
    { "native_denied", "native stacks",
      "ptrace is denied, or a debugger holds it; in a container, add the SYS_PTRACE capability",
      "kernel.yama.ptrace_scope allows that only in 'floodline run' with the probe "
      "loaded" },
    { "private", "stacks",
      "it is another user's, or has made itself non-dumpable, which floodline respects", NULL },
    { "unsupported", "Python stacks", "that takes CPython 3.9 to 3.14 with its GIL", NULL },
};

int fl_find_unread_stacks(struct fl_analysis *analysis)
{
    const struct fl_facts *facts = &analysis->facts;
    for (size_t t = 0; t < FL_COUNT(troubles); t++) {
        const struct fl_process_facts *largest = NULL;
        size_t count = 0;
        for (size_t i = 0; i < facts->process_count; i++) {
            const struct fl_process_facts *process = &facts->processes[i];
            if (strcmp(fl_attrs_text(process->track->attrs, "stacks", ""), troubles[t].outcome) ==
                    0 &&
                (!count++ || process->peak_rss > largest->peak_rss))
                largest = process;
        }
        if (!largest)
            continue;
        bool yama = fl_attrs_number(largest->track->attrs, "ptrace_scope") >= YAMA_DESCENDANTS;
        struct fl_buffer name = { 0 };
        fl_name_process(&name, facts, largest);
        if (count > 1)
            fl_buffer_printf(&name, " and %zu more", count - 1);
        fl_add_note(
            analysis, "%s of %s could not be read: %s", troubles[t].what, fl_buffer_text(&name),
            yama && troubles[t].why_under_yama ? troubles[t].why_under_yama : troubles[t].why);
        fl_buffer_free(&name);
    }
    return 0;
}
