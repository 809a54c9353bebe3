#include "analysis/analysis.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/endings.h"
#include "analysis/whole_run.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/whole.h"

static int (*const finders[])(struct fl_analysis *) = {
    fl_follow_first_failure,
    fl_find_memory_trouble,
    fl_find_hang,
    fl_find_crash,
    fl_find_gpu_memory_trouble,
    fl_find_first_cause,
    fl_find_first_failures,
    fl_find_missing_ranks,
    fl_find_scheduler_stop,
    fl_find_gpu_faults,
    fl_find_shared_memory,
    fl_find_descriptors,
    fl_find_thrashing,
    fl_find_straggler,
    fl_find_throttling,
    fl_find_gaps,
    fl_find_gpu_idle,
    fl_find_unseen_ranks,
    fl_find_lost_nodes,
    fl_find_caveats,
    fl_find_unprobed,
    fl_find_unsampled,
    fl_find_unread_stacks,
    fl_find_unnamed,
    fl_find_wrong_clocks,
    fl_find_missed_readings,
    fl_find_untraced_kernels,
};

/* What ended the job comes first, then what will, then what only wastes memory. */
static const char *const kinds_by_importance[] = {
    "oom_kill",  "crash",         "gpu_oom",       "hang",        "time_limit",
    "preempted", "gpu_fault",     "shared_memory", "descriptors", "thrashing",
    "leak",      "copy_on_write", "first_cause",   "spike",       "fragmentation",
    "gap",       "straggler",     "throttling",    "gpu_idle",
};

/* Room above the peak for the job's code, for page cache and for runs that differ a little. */
#define REQUEST_MARGIN 1.2
#define REQUEST_EXTRA (16 * FL_MIB)
#define STARVED_MARGIN 1.5
#define NOTES_ALIKE 4

/* As opposed to inferred. */
static bool is_witnessed(const char *kind)
{
    return strcmp(kind, "crash") == 0 || strcmp(kind, "gpu_oom") == 0 ||
           strcmp(kind, "gpu_fault") == 0;
}

/* However many ranks have one kind of trouble, the first of every other kind has room. */
static bool has_room_for(const struct fl_analysis *analysis, const char *kind)
{
    for (size_t i = 0;
         analysis->finding_count >= FL_MAX_REPEATED_FINDINGS && i < analysis->finding_count; i++)
        if (strcmp(analysis->findings[i].kind, kind) == 0)
            return false;
    return analysis->finding_count < FL_MAX_FINDINGS;
}

struct fl_finding *fl_add_finding(struct fl_analysis *analysis, const char *kind,
                                  enum fl_confidence confidence)
{
    if (!has_room_for(analysis, kind) ||
        (!is_witnessed(kind) && !fl_is_borne_out(analysis, kind, NULL)))
        return NULL;
    struct fl_finding *finding = &analysis->findings[analysis->finding_count++];
    *finding = (struct fl_finding){
        .kind = kind, .confidence = confidence, .bytes = FL_UNKNOWN, .bytes_per_s = FL_UNKNOWN
    };
    return finding;
}

void fl_add_evidence(struct fl_finding *finding, struct fl_attrs evidence)
{
    for (size_t i = 0; i < evidence.count && finding->evidence_count < FL_MAX_EVIDENCE; i++)
        finding->evidence[finding->evidence_count++] = evidence.items[i];
}

void fl_add_gpu_evidence(struct fl_finding *finding, const struct fl_gpu *gpu)
{
    fl_add_evidence(finding, FL_ATTRS(FL_NUMBER("gpu", gpu->index), FL_TEXT("uuid", gpu->uuid)));
}

struct fl_buffer *fl_add_detail(struct fl_finding *finding, const char *label)
{
    assert(finding->detail_count < FL_MAX_DETAILS);
    finding->details[finding->detail_count].label = label;
    return &finding->details[finding->detail_count++].text;
}

void fl_add_note(struct fl_analysis *analysis, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* One that is made for each of many hosts must not crowd out the rest. */
    size_t alike = 0, last = 0;
    for (size_t i = 0; strcmp(format, "%s") != 0 && i < analysis->note_count; i++) {
        alike += analysis->note_formats[i] == format;
        last = analysis->note_formats[i] == format ? i : last;
    }
    if (alike >= NOTES_ALIKE) {
        analysis->notes_folded[last]++;
    } else if (analysis->note_count < FL_MAX_NOTES) {
        analysis->note_formats[analysis->note_count] = format;
        fl_buffer_puts(&analysis->notes[analysis->note_count++], text);
    }
}

void *fl_analysis_allocate(struct fl_analysis *analysis, size_t size)
{
    struct fl_analysis_block *block = malloc(sizeof *block + size);
    if (!block)
        return NULL;
    block->next = analysis->blocks;
    analysis->blocks = block;
    return block + 1;
}

char *fl_analysis_keep(struct fl_analysis *analysis, const char *text)
{
    char *copy = text ? fl_analysis_allocate(analysis, strlen(text) + 1) : NULL;
    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

static void read_memory(struct fl_analysis *analysis)
{
    const struct fl_hosts *hosts = &analysis->facts.hosts;
    const struct fl_host_facts *fullest = &hosts->items[analysis->fullest->stream->host];
    for (size_t i = 0; i < hosts->count; i++)
        fullest = hosts->items[i].peak > fullest->peak ? &hosts->items[i] : fullest;
    analysis->fullest_host = fullest;
    analysis->fullest = fullest->fullest;
    analysis->peak = hosts->peak;
    analysis->host_peak = fullest->peak;
    analysis->limit = fullest->limit;
    analysis->limit_source = fullest->limit_source;
}

static void read_nodes(struct fl_analysis *analysis)
{
    fl_read_job_ending(analysis);
    if (!analysis->node)
        return;
    read_memory(analysis);
}

/* Up to a figure that a person would type. */
static int64_t round_up(int64_t bytes)
{
    int64_t step = 16 * FL_MIB;
    while (step * 32 <= bytes && step < FL_GIB)
        step *= 2;
    return (bytes + step - 1) / step * step;
}

static int64_t suggest_request(const struct fl_analysis *analysis)
{
    int64_t need =
        analysis->starved ? fl_max(analysis->host_peak, analysis->limit) : analysis->host_peak;
    /* The job's peak may be in the part that was not read. */
    if (fl_is_selected(analysis->facts.run) || (analysis->node && analysis->node->jobless) ||
        (analysis->unseen.summary && !analysis->facts.ranks.count) || need <= 0 ||
        need > INT64_MAX / 4)
        return FL_UNKNOWN;
    if (analysis->starved)
        return round_up(fl_whole((double)need * STARVED_MARGIN));
    return round_up(fl_whole((double)need * REQUEST_MARGIN) + REQUEST_EXTRA);
}

static size_t place_in_order(const struct fl_finding *finding)
{
    size_t place = 0;
    while (!finding->explains_crash && place < FL_COUNT(kinds_by_importance) &&
           strcmp(finding->kind, kinds_by_importance[place]) != 0)
        place++;
    return finding->minor ? place + FL_COUNT(kinds_by_importance) : place;
}

bool fl_explains_ending(const struct fl_finding *finding)
{
    const struct fl_finding last_ending = { .kind = "preempted" };
    return place_in_order(finding) <= place_in_order(&last_ending);
}

bool fl_has_finding(const struct fl_analysis *analysis, const char *kind)
{
    for (size_t i = 0; i < analysis->finding_count; i++)
        if (strcmp(analysis->findings[i].kind, kind) == 0)
            return true;
    return false;
}

bool fl_ending_is_explained(const struct fl_analysis *analysis)
{
    for (size_t i = 0; i < analysis->finding_count; i++)
        if (fl_explains_ending(&analysis->findings[i]))
            return true;
    return false;
}

/* A call that failed deep inside a library, such as a DataLoader, was only the next to ask. */
static bool is_direct(const struct fl_finding *crash)
{
    int library_calls = 0;
    for (const struct fl_stack *at = crash->stack; at && at->frame != crash->place.frame;
         at = at->caller)
        library_calls += !at->frame->module;
    return library_calls <= 3; /* as many as tempfile makes */
}

void fl_point_to_failure(const struct fl_analysis *analysis, struct fl_finding *finding,
                         const char *words, int signal)
{
    for (size_t i = 0; i < analysis->finding_count && !finding->stack; i++) {
        const struct fl_finding *crash = &analysis->findings[i];
        struct fl_attrs evidence = { crash->evidence, crash->evidence_count };
        if (strcmp(crash->kind, "crash") != 0 || !crash->stack ||
            crash->process != finding->process || fl_attrs_number(evidence, "stack_age_s") > 0 ||
            (!strstr(fl_attrs_text(evidence, "message", ""), words) &&
             fl_attrs_number(evidence, "signal") != signal))
            continue;
        if (is_direct(crash)) {
            finding->place = crash->place;
            finding->stack = crash->stack;
            finding->scope = crash->scope;
        }
        struct fl_buffer *detail = fl_add_detail(finding, "where");
        fl_buffer_puts(detail, "the call that failed is at ");
        fl_name_place(detail, &crash->place);
        fl_buffer_printf(&finding->summary, "; %s", fl_buffer_text(detail));
        return;
    }
}

/* Those of one kind stay in the order in which they were added. */
static void sort_findings(struct fl_analysis *analysis)
{
    struct fl_finding *findings = analysis->findings;
    for (size_t i = 1; i < analysis->finding_count; i++) {
        struct fl_finding moved = findings[i];
        size_t at = i;
        for (; at && place_in_order(&findings[at - 1]) > place_in_order(&moved); at--)
            findings[at] = findings[at - 1];
        findings[at] = moved;
    }
}

static int gather(struct fl_analysis *analysis, struct fl_reader *reader)
{
    const struct fl_rider riders[] = { { fl_scopes_take_rows, &analysis->scopes },
                                       { fl_usage_take_rows, &analysis->usage } };
    int result = fl_facts_begin(&analysis->facts, reader);
    result = result ? result : fl_scopes_begin(&analysis->scopes, &analysis->facts);
    result = result ? result : fl_usage_begin(&analysis->usage, &analysis->facts);
    result = result ? result : fl_facts_read(&analysis->facts, riders, FL_COUNT(riders));
    return result ? result : fl_scopes_finish(&analysis->scopes);
}

int fl_analyze(struct fl_analysis *analysis, struct fl_reader *reader)
{
    *analysis = (struct fl_analysis){
        .status = FL_INCOMPLETE,
        .exit_code = FL_UNKNOWN,
        .signal = FL_UNKNOWN,
        .duration = FL_UNKNOWN,
        .peak = FL_UNKNOWN,
        .host_peak = FL_UNKNOWN,
        .limit = FL_UNKNOWN,
    };
    int result = gather(analysis, reader);
    if (!result)
        result = fl_profile_gather(&analysis->profile, &analysis->facts);
    if (!result)
        read_nodes(analysis);
    for (size_t i = 0; i < FL_COUNT(finders) && !result; i++)
        result = finders[i](analysis);
    sort_findings(analysis);
    if (!result)
        fl_lead_with_first_failure(analysis);
    if (!result)
        fl_hold_to_whole_run(analysis);
    for (size_t i = 0; i < analysis->note_count; i++)
        if (analysis->notes_folded[i])
            fl_buffer_printf(&analysis->notes[i], " (and %zu more like it)",
                             analysis->notes_folded[i]);
    analysis->request = suggest_request(analysis);
    return result;
}

void fl_analysis_free(struct fl_analysis *analysis)
{
    for (size_t i = 0; i < analysis->finding_count; i++) {
        struct fl_finding *finding = &analysis->findings[i];
        fl_buffer_free(&finding->summary);
        fl_buffer_free(&finding->advice);
        fl_buffer_free(&finding->headline);
        for (size_t d = 0; d < finding->detail_count; d++)
            fl_buffer_free(&finding->details[d].text);
    }
    for (size_t i = 0; i < analysis->note_count; i++)
        fl_buffer_free(&analysis->notes[i]);
    while (analysis->blocks) {
        struct fl_analysis_block *block = analysis->blocks;
        analysis->blocks = block->next;
        free(block);
    }
    fl_endings_free(analysis->endings);
    fl_usage_free(&analysis->usage);
    fl_profile_free(&analysis->profile);
    fl_scopes_free(&analysis->scopes);
    fl_facts_free(&analysis->facts);
}
