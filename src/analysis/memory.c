#include "analysis/memory.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "analysis/endings.h"
#include "analysis/whole_run.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"

enum {
    NAME_COLUMNS = 60
};

void fl_describe_pace(struct fl_buffer *out, double bytes_per_s)
{
    bool slow = bytes_per_s < (double)FL_MIB / 4;
    fl_buffer_printf(out, "%s/%s", fl_size(llround(bytes_per_s * (slow ? 3600 : 1))).text,
                     slow ? "h" : "s");
}

void fl_describe_scope(struct fl_buffer *out, const struct fl_scope *scope)
{
    if (!scope)
        return;
    fl_buffer_printf(out, ", in %s \"", fl_is_phase(scope) ? "phase" : "scope");
    fl_text_for_terminal(out, scope->name, NAME_COLUMNS);
    fl_buffer_byte(out, '"');
}

void fl_point_to_site(struct fl_finding *finding, const struct fl_site *site)
{
    finding->place = fl_blame(site->stack);
    finding->stack = site->stack;
    finding->scope = site->scope ? site->scope->name : NULL;
}

void fl_summarize(struct fl_finding *finding)
{
    fl_buffer_printf(&finding->summary, "%s: ", fl_buffer_text(&finding->headline));
    for (size_t i = 0; i < finding->detail_count; i++)
        fl_buffer_printf(&finding->summary, "%s%s", i ? "; " : "",
                         fl_buffer_text(&finding->details[i].text));
}

/* Before a kill is blamed on them. */
static void drop_unconfirmed(struct fl_memory_case *memory)
{
    size_t kept = 0;
    for (size_t i = 0; i < memory->leak_count; i++)
        if (fl_is_borne_out(memory->analysis, "leak", memory->leaks[i].usage->process))
            memory->leaks[kept++] = memory->leaks[i];
    memory->leak_count = kept;
    if (memory->copying.usage && !fl_is_borne_out(memory->analysis, "copy_on_write", NULL))
        memory->copying.usage = NULL;
}

static const struct fl_kill *leading_kill(const struct fl_memory_case *memory)
{
    const struct fl_analysis *analysis = memory->analysis;
    const struct fl_outcome *outcome = fl_last_outcome(analysis);
    for (size_t i = 0; i < memory->kills.count && outcome && outcome->first; i++)
        if (memory->kills.items[i].victim == outcome->first->process)
            return &memory->kills.items[i];
    return fl_leading_kill(&memory->kills, analysis->node->root, analysis->exit_code);
}

static int examine(struct fl_memory_case *memory)
{
    const struct fl_analysis *analysis = memory->analysis;
    int result = fl_find_kills(&analysis->facts, &memory->kills);
    if (!fl_whole_run_has(analysis->facts.run, "oom_kill", NULL))
        memory->kills.count = 0;
    if (!result && memory->kills.count)
        memory->kill = leading_kill(memory);
    result = result ? result : fl_usage_finish(&memory->usage);
    result = result ? result : fl_find_final_stall(&analysis->facts, &memory->stall);
    result = result ? result : fl_seek_copying(memory);
    return result ? result : fl_seek_leaks(memory);
}

/* For fl_find_first_cause, which would otherwise read every heap again. */
static int keep_imports(const struct fl_memory_case *memory)
{
    struct fl_analysis *analysis = memory->analysis;
    const struct fl_ranks *ranks = &analysis->facts.ranks;
    if (ranks->count < 2 || !analysis->facts.run->site_count)
        return 0;
    struct fl_imports *imports = fl_analysis_allocate(analysis, ranks->count * sizeof *imports);
    for (size_t i = 0; imports && i < ranks->count; i++)
        fl_time_imports(&imports[i],
                        &memory->usage.processes[ranks->items[i].main - analysis->facts.processes]);
    analysis->imports = imports;
    return imports ? 0 : -ENOMEM;
}

int fl_find_memory_trouble(struct fl_analysis *analysis)
{
    if (!analysis->node)
        return 0;
    struct fl_memory_case memory = { .analysis = analysis, .usage = analysis->usage };
    analysis->usage = (struct fl_usage){ 0 };
    int result = examine(&memory);
    result = result ? result : keep_imports(&memory);
    drop_unconfirmed(&memory);
    result = result ? result : fl_report_oom_kills(&memory);
    if (!result) {
        fl_report_leaks(&memory);
        fl_report_copying(&memory);
        if (!memory.kill)
            fl_report_spike(&memory, FL_UNKNOWN);
        fl_report_fragmentation(&memory);
    }
    fl_usage_free(&memory.usage);
    free(memory.kills.items);
    return result;
}
