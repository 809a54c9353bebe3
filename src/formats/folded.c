/* Folded stacks, as flamegraph.pl and speedscope read them: on each line the calls, outermost first
 * and divided by semicolons, then a space and a whole number. */
#include "formats/folded.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "analysis/heap.h"
#include "analysis/profile.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "formats/format.h"
#include "recording/dictionary.h"

enum metric {
    METRIC_ANY,
    METRIC_TIME,
    METRIC_CPU,
    METRIC_BYTES,
};

struct choice {
    enum metric metric;
    enum {
        AT_PEAK,
        AT_END,
        AT_TIME
    } at;
    int64_t time;
};

/* Stacks that read the same are added up. */
struct folding {
    const struct fl_facts *facts;
    struct fl_dictionary lines;
    int64_t *amounts; /* by line */
    size_t capacity;
    bool failed;
};

static void put_text(struct fl_buffer *out, const char *text)
{
    size_t start = out->len;
    fl_text_for_terminal(out, text, FL_MAX_TEXT);
    for (size_t i = start; i < out->len; i++)
        if (out->data[i] == ';')
            out->data[i] = ':';
}

/* No call ends in a number after a space, which flamegraph.pl would take for a second count. */
static void put_call(struct fl_buffer *out, const struct fl_frame *frame,
                     const struct fl_location *location)
{
    const char *module = frame->module ? fl_base_name(frame->module->path) : "";
    fl_buffer_byte(out, ';');
    if (*location->function || !frame->module)
        put_text(out, *location->function ? location->function : "?");
    else
        fl_buffer_printf(out, "0x%" PRIx64, frame->offset);
    fl_buffer_puts(out, " (");
    put_text(out, *location->file ? location->file : module);
    if (*location->file && location->line)
        fl_buffer_printf(out, ":%" PRIu32, location->line);
    fl_buffer_byte(out, ')');
}

void fl_fold_stack(struct fl_buffer *out, const struct fl_stack *stack)
{
    const struct fl_frame *frames[FL_MAX_STACK_DEPTH];
    size_t depth = 0;
    for (; stack && depth < FL_MAX_STACK_DEPTH; stack = stack->caller)
        frames[depth++] = stack->frame;
    if (!depth)
        fl_buffer_puts(out, ";[unknown]");
    while (depth--) {
        const struct fl_frame *frame = frames[depth];
        if (!frame->location_count)
            put_call(out, frame, &(struct fl_location){ "", "", 0 });
        for (size_t level = frame->location_count; level--;)
            put_call(out, frame, &frame->locations[level]);
    }
}

static void add(struct folding *folding, const struct fl_process_facts *process,
                const struct fl_stack *stack, int64_t amount)
{
    if (!process || amount <= 0 || folding->failed)
        return;
    struct fl_buffer name = { 0 }, *line = &folding->lines.scratch;
    fl_name_process(&name, folding->facts, process);
    fl_buffer_clear(line);
    put_text(line, fl_buffer_text(&name));
    fl_fold_stack(line, stack);
    size_t count = folding->lines.count;
    bool room =
        !name.failed && !line->failed && FL_RESERVE(folding->amounts, folding->capacity, count + 1);
    uint32_t id = room ? fl_dictionary_id(&folding->lines, line->data, line->len, true) : FL_NO_ID;
    fl_buffer_free(&name);
    folding->failed = id == FL_NO_ID;
    if (!folding->failed)
        folding->amounts[id] =
            id == count ? amount : fl_saturated_sum(folding->amounts[id], amount);
}

/* Adds a file unless it would be empty, and frees the folding. The files added, or -ENOMEM. */
static int finish(struct folding *folding, int64_t unit, const char *name, const char *meaning,
                  struct fl_export *export)
{
    struct fl_buffer *out = NULL;
    for (uint32_t id = 0; id < folding->lines.count && !folding->failed; id++) {
        struct fl_cursor line = fl_dictionary_entry(&folding->lines, id);
        int64_t units = fl_saturated_sum(folding->amounts[id], unit / 2) / unit;
        if (!units)
            continue;
        out = out ? out : fl_export_file(export, name, meaning);
        fl_buffer_append(out, line.at, line.left);
        fl_buffer_printf(out, " %" PRId64 "\n", units);
        fl_export_drain(export);
    }
    fl_dictionary_free(&folding->lines);
    free(folding->amounts);
    return folding->failed ? -ENOMEM : out != NULL;
}

static int fold_time(struct fl_export *export, bool only_running)
{
    const struct fl_facts *facts = export->facts;
    struct fl_profile profile;
    struct folding folding = { .facts = facts };
    folding.failed = fl_profile_gather(&profile, facts) != 0;
    for (size_t i = 0; i < profile.stack_count; i++)
        add(&folding, profile.stacks[i].process, profile.stacks[i].stack,
            fl_measured(&profile.stacks[i].spent, only_running ? FL_BY_RUNNING : FL_BY_TIME));
    fl_profile_free(&profile);
    if (only_running)
        return finish(&folding, FL_MILLISECOND, "cpu", "running time, in milliseconds", export);
    return finish(&folding, FL_MILLISECOND, "time", "time, in milliseconds", export);
}

static int fold_bytes(struct fl_export *export, const struct choice *choice)
{
    const struct fl_facts *facts = export->facts;
    struct fl_heap heap;
    struct folding folding = { .facts = facts };
    const char *meaning;
    if (choice->at == AT_PEAK) {
        meaning = "live bytes at the peak";
        folding.failed = fl_heap_at_peak(&heap, facts) != 0;
    } else if (choice->at == AT_END) {
        meaning = "live bytes at each process's end";
        folding.failed = fl_heap_at_end(&heap, facts) != 0;
    } else {
        meaning = "live bytes at that time";
        folding.failed = fl_heap_between(&heap, facts, NULL, choice->time, choice->time) != 0;
    }
    if (!heap.counted && !folding.failed) {
        fl_heap_free(&heap);
        int64_t time = choice->at == AT_END ? INT64_MAX : choice->time;
        folding.failed = (choice->at == AT_PEAK ? fl_heap_on_devices(&heap, facts)
                                                : fl_heap_on_devices_at(&heap, facts, time)) != 0;
        meaning = heap.counted ? "live bytes on GPUs" : meaning;
    }
    for (size_t i = 0; i < heap.site_count; i++) {
        const struct fl_site *site = heap.sites[i].site;
        if (site->kind != FL_HEAP_ARENA) /* the objects in them are counted */
            add(&folding, fl_facts_process(facts, site->track), site->stack,
                heap.sites[i].holding.bytes);
    }
    fl_heap_free(&heap);
    return finish(&folding, 1, "bytes", meaning, export);
}

static int choose(const struct fl_export_request *request, struct choice *choice,
                  struct fl_error *error)
{
    static const char *const metrics[] = {
        [METRIC_TIME] = "time", [METRIC_CPU] = "cpu", [METRIC_BYTES] = "bytes"
    };
    const char *metric = fl_export_option(request, "metric"), *at = fl_export_option(request, "at");
    *choice = (struct choice){ .metric = METRIC_ANY, .at = AT_PEAK };
    for (size_t i = METRIC_TIME; metric && i < FL_COUNT(metrics); i++)
        if (strcmp(metric, metrics[i]) == 0)
            choice->metric = (enum metric)i;
    if (metric && choice->metric == METRIC_ANY)
        return fl_fail(error, -EINVAL, "--metric takes time, cpu or bytes, not '%s'", metric);
    if (!at)
        return 0;
    if (metric && choice->metric != METRIC_BYTES)
        return fl_fail(error, -EINVAL, "--at is for bytes, not for --metric %s", metric);
    choice->metric = METRIC_BYTES;
    if (strcmp(at, "end") == 0)
        choice->at = AT_END;
    else if (fl_parse_duration(at, &choice->time))
        choice->at = AT_TIME;
    else if (strcmp(at, "peak") != 0)
        return fl_fail(error, -EINVAL, "--at takes peak, end or a time such as 1h30m, not '%s'",
                       at);
    return 0;
}

static int check_folded(const struct fl_export_request *request, struct fl_error *error)
{
    static const char *const pictures[] = { ".svg", ".png", ".pdf" };
    const char *dot = strrchr(request->path, '.');
    for (size_t i = 0; dot && i < FL_COUNT(pictures); i++)
        if (strcmp(dot, pictures[i]) == 0)
            return fl_fail(
                error, -EINVAL,
                "folded is text, not a picture: leave out -o, and pipe it into flamegraph.pl");
    return choose(request, &(struct choice){ 0 }, error);
}

static int write_folded(struct fl_export *export, struct fl_error *error)
{
    static const char *const nothing[] = {
        [METRIC_ANY] = "no samples of stacks, and no live heap",
        [METRIC_TIME] = "no samples of stacks; programs other than Python need 'run --pstack'",
        [METRIC_CPU] = "no samples of running threads; programs other than Python need "
                       "'run --pstack'",
        [METRIC_BYTES] = "no live heap at that moment",
    };
    struct choice choice;
    if (choose(export->request, &choice, error))
        return -EINVAL;
    int times = 0, heaps = 0;
    if (choice.metric != METRIC_BYTES)
        times = fold_time(export, choice.metric == METRIC_CPU);
    if (choice.metric == METRIC_BYTES || choice.metric == METRIC_ANY)
        heaps = fold_bytes(export, &choice);
    if (times < 0 || heaps < 0)
        return -ENOMEM;
    if (!times && !heaps)
        return fl_fail(error, -ENODATA, "nothing to export: this run has %s",
                       nothing[choice.metric]);
    return 0;
}

const struct fl_format fl_folded_format = {
    .name = "folded",
    .extension = ".folded",
    .options = (const char *const[]){ "metric", "at", NULL },
    .check = check_folded,
    .write = write_folded,
};
