/* The finding "descriptors": a process runs out of open files or of mappings, or is on its way. */
#include <inttypes.h>

#include "analysis/analysis.h"
#include "analysis/shape_reader.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"

enum {
    SUSPECTS = 16,
    TARGET_COLUMNS = 100
};
/* A count that ends this close to its limit has met it: the last ones come between two samples. */
#define NEARLY_ALL 0.9

static const struct resource {
    const char *column, *noun, *limit_name, *advice;
    int64_t least_gain; /* pools and caches of an ordinary job stay below this */
} resources[] = {
    { "descriptors", "open files", "ulimit -n",
      "Close what it opens (`with`, close()). If it needs them all, raise `ulimit -n`. Each tensor "
      "that is kept from a DataLoader's worker holds one: keep a clone() of it.",
      64 },
    { "mappings", "memory mappings", "vm.max_map_count",
      "Unmap what it maps, and join or detach the threads that it starts. Only root can raise "
      "vm.max_map_count.",
      8192 },
};

struct suspect {
    const struct fl_process_facts *process;
    int64_t peak, limit;
    bool exhausted, climbing;
    struct fl_climb climb;
};

static bool is_files(const struct resource *resource)
{
    return resource == resources;
}

static struct suspect measure(const struct resource *resource,
                              const struct fl_process_facts *process)
{
    const struct fl_track *host = process->node->host;
    if (is_files(resource))
        return (struct suspect){ process, process->peak_descriptors,
                                 .limit =
                                     fl_attrs_number(process->track->attrs, "descriptor_limit") };
    return (struct suspect){ process, process->peak_mappings,
                             .limit = host ? fl_attrs_number(host->attrs, "mapping_limit")
                                           : FL_UNKNOWN };
}

/* Those with the most come first. */
static size_t find_suspects(const struct fl_facts *facts, const struct resource *resource,
                            int64_t least, struct suspect suspects[static SUSPECTS + 1])
{
    size_t count = 0;
    for (size_t i = 0; i < facts->process_count; i++) {
        struct suspect next = measure(resource, &facts->processes[i]);
        if (next.peak < least)
            continue;
        size_t at = count;
        for (; at && suspects[at - 1].peak < next.peak; at--)
            suspects[at] = suspects[at - 1];
        suspects[at] = next;
        count += count < SUSPECTS;
    }
    return count;
}

static bool has_failed(const struct fl_process_facts *process)
{
    return process->exit_code > 0 || process->signal > 0;
}

static void judge(struct suspect *suspect, const struct resource *resource,
                  const struct fl_shape *shape, bool complained)
{
    struct fl_climb_rules rules = { resource->least_gain, FL_SECOND, .least_steps = 3 };
    suspect->climbing = fl_shape_climb(shape, shape->end, rules, &suspect->climb);
    if (suspect->limit <= 0)
        return;
    /* It may have gone on as it last did for as long again, and let go before the next sample. */
    int64_t top = shape->end;
    for (size_t i = shape->count; i--;)
        top = shape->points[i].high >= suspect->peak ? shape->points[i].time : top;
    int64_t interval = fl_max(suspect->process->node->interval, 0);
    int64_t last_gain = suspect->peak - fl_shape_low(shape, top - 2 * interval, top);
    bool stayed =
        fl_shape_at(shape, top + 3 * interval) == suspect->peak && shape->end > top + 3 * interval;
    double reached = (double)suspect->peak + (stayed ? 0 : (double)last_gain);
    if (suspect->climbing && complained)
        reached += fl_climb_per_second(&suspect->climb) *
                   fl_seconds(shape->end - suspect->climb.to + FL_SECOND);
    bool failed = complained || has_failed(suspect->process);
    suspect->exhausted =
        suspect->peak >= suspect->limit ||
        (failed ? reached >= NEARLY_ALL * (double)suspect->limit
                : reached >= (double)suspect->limit && last_gain < suspect->peak / 2);
}

static void describe(struct fl_buffer *out, const struct fl_facts *facts,
                     const struct resource *resource, const struct suspect *suspect)
{
    fl_name_process(out, facts, suspect->process);
    bool unseen = suspect->exhausted && suspect->peak < resource->least_gain / 2;
    if (unseen)
        fl_buffer_printf(out, " used up its %s between two samples", resource->noun);
    else
        fl_buffer_printf(out, " %s %" PRId64 " %s",
                         suspect->exhausted ? "was last seen with" : "holds", suspect->peak,
                         resource->noun);
    if (suspect->limit > 0 && !unseen)
        fl_buffer_printf(out, " of the %" PRId64 " that %s allows", suspect->limit,
                         resource->limit_name);
    if (suspect->climbing)
        fl_buffer_printf(out, ", %.3g more each second", fl_climb_per_second(&suspect->climb));
}

static int64_t time_to_limit(const struct suspect *suspect)
{
    if (!suspect->climbing || suspect->exhausted || suspect->limit <= suspect->peak)
        return FL_UNKNOWN;
    double seconds =
        (double)(suspect->limit - suspect->peak) / fl_climb_per_second(&suspect->climb);
    return seconds < 1e9 ? (int64_t)(seconds * FL_SECOND) : FL_UNKNOWN;
}

static void add(struct fl_analysis *analysis, const struct resource *resource,
                const struct suspect *suspect, size_t others, enum fl_confidence confidence)
{
    struct fl_finding *finding = fl_add_finding(analysis, "descriptors", confidence);
    if (!finding)
        return;
    finding->process = suspect->process;
    finding->node = suspect->process->node;
    finding->explains_crash = suspect->exhausted;
    fl_buffer_printf(&finding->headline, "%s %s", suspect->exhausted ? "it ran out of" : "it leaks",
                     resource->noun);
    struct fl_buffer *summary = &finding->summary;
    describe(summary, &analysis->facts, resource, suspect);
    int64_t left = time_to_limit(suspect);
    if (left != FL_UNKNOWN)
        fl_buffer_printf(summary, "; it would run out in %s", fl_duration(left).text);
    if (others)
        fl_buffer_printf(summary, "; %zu more process%s alike", others,
                         others > 1 ? "es are" : " is");
    fl_buffer_puts(fl_add_detail(finding, "cause"), fl_buffer_text(summary));
    const char *target = fl_attrs_text(suspect->process->track->attrs, "descriptor_target", NULL);
    if (target && is_files(resource)) {
        struct fl_buffer *detail = fl_add_detail(finding, "open");
        fl_buffer_puts(detail, "most are like ");
        fl_text_for_terminal(detail, target, TARGET_COLUMNS);
        fl_buffer_printf(summary, "; %s", fl_buffer_text(detail));
    }
    fl_point_to_failure(analysis, finding, FL_NO_DESCRIPTORS, 0);
    fl_buffer_puts(&finding->advice, resource->advice);
    fl_add_evidence(finding,
                    FL_ATTRS(FL_TEXT("resource", resource->column),
                             FL_NUMBER("count", suspect->peak), FL_NUMBER("limit", suspect->limit),
                             FL_FLAG("exhausted", suspect->exhausted),
                             FL_TEXT("typical", is_files(resource) ? target : NULL),
                             FL_TIME("time_to_limit_s", left)));
    if (suspect->climbing)
        fl_add_evidence(finding, FL_ATTRS(FL_REAL("per_s", fl_climb_per_second(&suspect->climb))));
}

/* A burst can use them all up between two samples. Then only the job's last words tell. */
static void add_unseen(struct fl_analysis *analysis)
{
    const struct fl_process_facts *first = NULL;
    for (size_t i = 0; i < analysis->facts.process_count; i++) {
        const struct fl_process_facts *process = &analysis->facts.processes[i];
        if (has_failed(process) && (!first || process->end < first->end))
            first = process;
    }
    if (!first || analysis->exit_code == 0)
        return;
    struct suspect suspect = measure(resources, first);
    suspect.peak = fl_or(suspect.peak, 0);
    suspect.exhausted = true;
    add(analysis, resources, &suspect, 0, FL_MEDIUM);
}

static int find(struct fl_analysis *analysis, const struct resource *resource)
{
    const struct fl_facts *facts = &analysis->facts;
    bool complained = is_files(resource) && fl_facts_last_said(facts, FL_NO_DESCRIPTORS);
    struct suspect suspects[SUSPECTS + 1];
    struct fl_wanted_shape wanted[SUSPECTS] = { 0 };
    size_t count = find_suspects(facts, resource, resource->least_gain / 2, suspects);
    for (size_t i = 0; i < count; i++)
        wanted[i] =
            (struct fl_wanted_shape){ suspects[i].process->track, .column = resource->column };
    int result = count ? fl_shapes_read(facts, wanted, count) : 0;
    const struct suspect *worst = NULL;
    size_t found = 0;
    for (size_t i = 0; i < count && !result; i++) {
        judge(&suspects[i], resource, &wanted[i].shape, complained);
        if (!suspects[i].exhausted && !suspects[i].climbing)
            continue;
        found++;
        if (!worst || suspects[i].exhausted > worst->exhausted)
            worst = &suspects[i];
    }
    if (worst)
        add(analysis, resource, worst, found - 1, worst->exhausted ? FL_HIGH : FL_MEDIUM);
    else if (complained && !result)
        add_unseen(analysis);
    fl_shapes_free(wanted, count);
    return result;
}

int fl_find_descriptors(struct fl_analysis *analysis)
{
    int result = 0;
    for (size_t i = 0; i < FL_COUNT(resources) && !result; i++)
        result = find(analysis, &resources[i]);
    return result;
}
