/* Folded stacks, as flamegraph.pl and speedscope read them: on each line the calls, outermost first
 * and divided by semicolons, then a space and a whole number. */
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

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* No call ends in a number after a space, which flamegraph.pl would take for a second count. */
static void put_call(struct fl_buffer *out, const struct fl_frame *frame,
                     const struct fl_location *location)
{
    const char *module = frame->module ? last_name(frame->module->path) : "";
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

static void put_stack(struct fl_buffer *out, const struct fl_stack *stack)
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
    put_stack(line, stack);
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

/* Adds a file unless it would be empty, and frees the folding. */
static int finish(struct folding *folding, int64_t unit, struct fl_exported_file file,
                  struct fl_exported *exported)
{
    for (uint32_t id = 0; id < folding->lines.count && !folding->failed; id++) {
        struct fl_cursor line = fl_dictionary_entry(&folding->lines, id);
        int64_t units = fl_saturated_sum(folding->amounts[id], unit / 2) / unit;
        if (units) {
            fl_buffer_append(&file.contents, line.at, line.left);
            fl_buffer_printf(&file.contents, " %" PRId64 "\n", units);
        }
    }
    bool failed = folding->failed || file.contents.failed;
    if (file.contents.len)
        exported->files[exported->count++] = file;
    else
        fl_buffer_free(&file.contents);
    fl_dictionary_free(&folding->lines);
    free(folding->amounts);
    return failed ? -ENOMEM : 0;
}

static int fold_time(const struct fl_facts *facts, bool only_running, struct fl_exported *exported)
{
    struct fl_profile profile;
    struct folding folding = { .facts = facts };
    folding.failed = fl_profile_gather(&profile, facts) != 0;
    for (size_t i = 0; i < profile.stack_count; i++)
        add(&folding, profile.stacks[i].process, profile.stacks[i].stack,
            fl_measured(&profile.stacks[i].spent, only_running ? FL_BY_RUNNING : FL_BY_TIME));
    fl_profile_free(&profile);
    struct fl_exported_file file = { .name = "time", .meaning = "time, in milliseconds" };
    if (only_running)
        file =
            (struct fl_exported_file){ .name = "cpu", .meaning = "running time, in milliseconds" };
    return finish(&folding, FL_MILLISECOND, file, exported);
}

static int fold_bytes(const struct fl_facts *facts, const struct fl_export_request *request,
                      struct fl_exported *exported)
{
    struct fl_heap heap;
    struct folding folding = { .facts = facts };
    struct fl_exported_file file = { .name = "bytes" };
    if (request->at == FL_AT_PEAK) {
        file.meaning = "live bytes at the peak";
        folding.failed = fl_heap_at_peak(&heap, facts) != 0;
    } else if (request->at == FL_AT_END) {
        file.meaning = "live bytes at each process's end";
        folding.failed = fl_heap_at_end(&heap, facts) != 0;
    } else {
        file.meaning = "live bytes at that time";
        folding.failed = fl_heap_between(&heap, facts, NULL, request->time, request->time) != 0;
    }
    for (size_t i = 0; i < heap.site_count; i++) {
        const struct fl_site *site = heap.sites[i].site;
        if (site->kind != FL_HEAP_ARENA) /* the objects in them are counted */
            add(&folding, fl_facts_process(facts, site->track), site->stack,
                heap.sites[i].holding.bytes);
    }
    fl_heap_free(&heap);
    return finish(&folding, 1, file, exported);
}

static int write_folded(const struct fl_facts *facts, const struct fl_export_request *request,
                        struct fl_exported *exported, struct fl_error *error)
{
    static const char *const nothing[] = {
        [FL_METRIC_ANY] = "no samples of stacks, and no live heap",
        [FL_METRIC_TIME] = "no samples of stacks; programs other than Python need 'run --pstack'",
        [FL_METRIC_CPU] = "no samples of running threads; programs other than Python need "
                          "'run --pstack'",
        [FL_METRIC_BYTES] = "no live heap at that moment",
    };
    int result = 0;
    if (request->metric != FL_METRIC_BYTES)
        result = fold_time(facts, request->metric == FL_METRIC_CPU, exported);
    if (!result && (request->metric == FL_METRIC_BYTES || request->metric == FL_METRIC_ANY))
        result = fold_bytes(facts, request, exported);
    if (result)
        return fl_fail(error, result, "out of memory");
    if (!exported->count)
        return fl_fail(error, -ENODATA, "nothing to export: this run has %s",
                       nothing[request->metric]);
    return 0;
}

const struct fl_format fl_folded_format = { "folded", ".folded", write_folded };
