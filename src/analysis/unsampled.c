/* A note on why a process that matters has no heap samples. */
#include <string.h>

#include "analysis/analysis.h"
#include "base/array.h"

/* A helper that is smaller than 1 in so many of the largest process is not worth a note. */
#define SHARE_THAT_MATTERS 4

static const struct {
    const char *attribute, *reason;
} reasons[] = {
    { "static", "it is statically linked" },
    { "setuid", "it is setuid or setgid" },
    { "sanitizer", "it runs under a sanitizer or valgrind" },
    { "foreign", "it uses another C library or word size, or starts a container" },
    { "own_malloc", "it has its own malloc" },
    { "unreadable", "it could not read floodline's library" },
    { "limit", "ulimit -v is below 128 MiB" },
};

static const char *reason_of(const struct fl_process_facts *process)
{
    const char *attribute = fl_attrs_text(process->track->attrs, "heap", "");
    for (size_t i = 0; i < FL_COUNT(reasons); i++)
        if (strcmp(attribute, reasons[i].attribute) == 0)
            return reasons[i].reason;
    return NULL;
}

int fl_find_unsampled(struct fl_analysis *analysis)
{
    const struct fl_facts *facts = &analysis->facts;
    const struct fl_process_facts *largest = NULL;
    int64_t most = 0;
    size_t count = 0;
    for (size_t i = 0; i < facts->process_count; i++)
        most = fl_max(most, facts->processes[i].peak_rss);
    for (size_t i = 0; i < facts->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        bool matters = fl_attrs_number(process->track->attrs, "root") == 1 ||
                       process->peak_rss >= most / SHARE_THAT_MATTERS;
        if (matters && reason_of(process) && (!count++ || process->peak_rss > largest->peak_rss))
            largest = process;
    }
    if (!largest)
        return 0;
    struct fl_buffer name = { 0 };
    fl_name_process(&name, facts, largest);
    if (count > 1)
        fl_buffer_printf(&name, " and %zu more", count - 1);
    fl_add_note(analysis, "the heap of %s was not sampled: %s", fl_buffer_text(&name),
                reason_of(largest));
    fl_buffer_free(&name);
    return 0;
}
