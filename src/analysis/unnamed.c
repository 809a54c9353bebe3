/* Notes on why the heap's lines, or the names of native frames, are missing. */
#include <inttypes.h>
#include <string.h>

#include "analysis/analysis.h"
#include "base/array.h"
#include "symbols/location_name.h"

static const struct {
    const char *reason, *before, *after;
} shortfalls[] = {
    { "addr2line", "libdw (elfutils) was not found, so addr2line gave the lines of ", "" },
    { "no_reader", "",
      " has lines, but neither libdw (elfutils) nor addr2line (binutils) was there to read them" },
    { "gone", "", " was rebuilt or removed before all its frames were named" },
    { "unread", "the lines of ", " could not all be read in the time and memory at hand" },
};

static void note_symbols(struct fl_analysis *analysis, struct fl_attrs job)
{
    const char *reason = fl_attrs_text(job, "symbols", "");
    for (size_t i = 0; i < FL_COUNT(shortfalls); i++) {
        if (strcmp(reason, shortfalls[i].reason) != 0)
            continue;
        struct fl_buffer module = { 0 };
        fl_name_file(&module, fl_attrs_text(job, "symbols_module", "a module"));
        fl_add_note(analysis, "%s%s%s", shortfalls[i].before, fl_buffer_text(&module),
                    shortfalls[i].after);
        fl_buffer_free(&module);
    }
}

static void note_dropped_samples(struct fl_analysis *analysis)
{
    const struct fl_process_facts *worst = NULL;
    int64_t most = 0;
    for (size_t i = 0; i < analysis->facts.process_count; i++) {
        const struct fl_process_facts *process = &analysis->facts.processes[i];
        int64_t dropped = fl_or(fl_attrs_number(process->track->attrs, "heap_dropped"), 0);
        worst = dropped > most ? process : worst;
        most = fl_max(most, dropped);
    }
    if (!worst)
        return;
    struct fl_buffer name = { 0 };
    fl_name_process(&name, &analysis->facts, worst);
    fl_add_note(analysis,
                "%" PRId64 " heap sample%s of %s found no room, so its lines may hold more", most,
                most == 1 ? "" : "s", fl_buffer_text(&name));
    fl_buffer_free(&name);
}

int fl_find_unnamed(struct fl_analysis *analysis)
{
    if (analysis->node)
        note_symbols(analysis, analysis->node->job->attrs);
    note_dropped_samples(analysis);
    return 0;
}
