/* The largest lines of the live heap, at the job's peak and as each process ended. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "analysis/heap.h"
#include "base/array.h"
#include "views/stack_forms.h"
#include "views/verdict_forms.h"

enum {
    TEXT_LINES = 8,
    TEXT_SCOPES = 4,
    JSON_LINES = 20,
    MAX_SCOPES = 64,
    NAME_COLUMNS = 40,
    LIKE_PARTS = 20, /* two heaps whose lines differ by less than one part in so many are alike */
};
/* Less is a sample or two, and says little. */
#define SMALLEST_SHOWN (2 * FL_MIB)

/* What was allocated directly in each scope, however short its passes. */
struct by_scope {
    struct scope_share {
        const struct fl_scope *scope;
        int64_t bytes;
    } items[MAX_SCOPES];
    size_t count;
};

static int largest_first(const void *a, const void *b)
{
    const struct scope_share *first = a, *second = b;
    return (first->bytes < second->bytes) - (first->bytes > second->bytes);
}

static size_t smallest(const struct by_scope *shares)
{
    size_t least = 0;
    for (size_t i = 1; i < shares->count; i++)
        least = shares->items[i].bytes < shares->items[least].bytes ? i : least;
    return least;
}

static void add_up_scopes(struct by_scope *shares, const struct fl_heap *heap)
{
    shares->count = 0;
    for (size_t i = 0; heap->sites && i < heap->site_count; i++) {
        const struct fl_site *site = heap->sites[i].site;
        const struct fl_scope *scope = site->scope;
        if (!scope || !heap->sites[i].holding.bytes || site->kind == FL_HEAP_ARENA)
            continue;
        size_t at = 0;
        while (at < shares->count && strcmp(shares->items[at].scope->name, scope->name) != 0)
            at++;
        if (at == MAX_SCOPES) { /* the smallest gives way to a larger */
            at = smallest(shares);
            if (shares->items[at].bytes >= heap->sites[i].holding.bytes)
                continue;
            shares->items[at] = (struct scope_share){ scope, 0 };
        }
        if (at == shares->count)
            shares->items[shares->count++] = (struct scope_share){ scope, 0 };
        shares->items[at].bytes =
            fl_saturated_sum(shares->items[at].bytes, heap->sites[i].holding.bytes);
    }
    qsort(shares->items, shares->count, sizeof shares->items[0], largest_first);
}

static void write_line(struct fl_buffer *out, const struct fl_heap_line *line, bool name_process)
{
    fl_buffer_printf(out, "  %10s  ", fl_size(line->holding.bytes).text);
    if (line->site->kind == FL_HEAP_DEVICE && !line->place.frame)
        fl_buffer_puts(out, "no Python line (as in backward)");
    else
        fl_name_place(out, &line->place);
    if (line->site->kind == FL_HEAP_SHARED)
        fl_buffer_puts(out, ", shared");
    if (line->site->scope) {
        fl_buffer_puts(out, ", in ");
        fl_name_scope(out, line->site->scope, NAME_COLUMNS);
    }
    if (line->processes > 1)
        fl_buffer_printf(out, ", %zu processes", line->processes);
    else if (name_process && line->process->pid != FL_UNKNOWN)
        fl_buffer_printf(out, ", pid %" PRId64, line->process->pid);
    else if (name_process && line->process->rank != FL_UNKNOWN)
        fl_buffer_printf(out, ", rank %" PRId64, line->process->rank);
    fl_buffer_byte(out, '\n');
}

static void write_table(struct fl_buffer *out, const struct fl_facts *facts, const char *title,
                        const struct fl_heap *heap)
{
    fl_buffer_printf(out, "\n%s: %s", title, fl_size(heap->total.bytes).text);
    if (heap->total.untouched >= fl_max(SMALLEST_SHOWN, heap->total.bytes / 10))
        fl_buffer_printf(out, ", and %s reserved but never touched",
                         fl_size(heap->total.untouched).text);
    fl_buffer_byte(out, '\n');
    int64_t least = fl_max(SMALLEST_SHOWN, heap->total.bytes / 100);
    for (size_t i = 0; i < heap->line_count && i < TEXT_LINES; i++)
        if (heap->lines[i].holding.bytes >= least)
            write_line(out, &heap->lines[i], facts->process_count > 1);
    struct by_scope shares;
    add_up_scopes(&shares, heap);
    size_t shown = 0;
    for (; shown < shares.count && shown < TEXT_SCOPES && shares.items[shown].bytes >= least;
         shown++) {
        fl_buffer_puts(out, shown ? ", " : "  by innermost scope: ");
        fl_name_scope(out, shares.items[shown].scope, NAME_COLUMNS);
        fl_buffer_printf(out, " %s", fl_size(shares.items[shown].bytes).text);
    }
    fl_buffer_puts(out, shown ? "\n" : "");
}

/* Whether every line that would be shown holds about as much in the other heap. */
static bool is_within(const struct fl_heap *heap, const struct fl_heap *other)
{
    for (size_t i = 0; i < heap->line_count && i < TEXT_LINES; i++) {
        const struct fl_heap_line *line = &heap->lines[i];
        int64_t more = line->holding.bytes;
        for (size_t at = 0; at < other->line_count; at++)
            if (fl_place_compare(&other->lines[at].place, &line->place) == 0)
                more -= other->lines[at].holding.bytes;
        if (more >= fl_max(SMALLEST_SHOWN, heap->total.bytes / LIKE_PARTS))
            return false;
    }
    return true;
}

static int on_devices(struct fl_heap *peak, struct fl_heap *end, const struct fl_facts *facts)
{
    int result = fl_heap_on_devices(peak, facts);
    return fl_heap_on_devices_at(end, facts, INT64_MAX) ? -ENOMEM : result;
}

static const struct pair {
    int (*read)(struct fl_heap *peak, struct fl_heap *end, const struct fl_facts *facts);
    const char *keys[2], *titles[2];
} pairs[] = {
    { fl_heap_at_peak_and_end,
      { "at_peak", "at_end" },
      { "Live heap at the peak (estimates)", "Live heap as each process ended (estimates)" } },
    { on_devices,
      { "gpus_at_peak", "gpus_at_end" },
      { "Live tensors on GPUs, with each process at its fullest",
        "Live tensors on GPUs when last seen" } },
};

void fl_heap_tables(const struct fl_facts *facts, struct fl_buffer *out)
{
    for (const struct pair *pair = pairs; pair < pairs + FL_COUNT(pairs); pair++) {
        struct fl_heap peak, end;
        out->failed |= pair->read(&peak, &end, facts) != 0;
        if (peak.total.bytes >= SMALLEST_SHOWN)
            write_table(out, facts, pair->titles[0], &peak);
        if (end.total.bytes >= SMALLEST_SHOWN &&
            !(is_within(&end, &peak) && is_within(&peak, &end)))
            write_table(out, facts, pair->titles[1], &end);
        fl_heap_free(&peak);
        fl_heap_free(&end);
    }
}

static void write_line_json(struct fl_json *json, const struct fl_heap_line *line)
{
    fl_json_open(json, NULL, '{');
    fl_json_place(json, &line->place);
    fl_json_integer(json, "bytes", line->holding.bytes);
    fl_json_integer(json, "untouched_bytes", line->holding.untouched);
    fl_json_integer(json, "blocks", line->holding.blocks);
    fl_json_integer(json, "processes", (int64_t)line->processes);
    fl_json_text(json, "host", line->process->node->name);
    fl_json_integer(json, "rank", line->process->rank);
    fl_json_integer(json, "pid", line->process->pid);
    fl_json_text(json, "scope", line->site->scope ? line->site->scope->name : NULL);
    fl_json_text(json, "allocator", fl_heap_kind_name(line->site->kind));
    fl_stack_json(json, "stack", line->site->stack);
    fl_json_close(json, '}');
}

static void write_json(struct fl_json *json, const char *key, struct fl_heap heap)
{
    fl_json_open(json, key, '{');
    fl_json_integer(json, "bytes", heap.counted ? heap.total.bytes : FL_UNKNOWN);
    fl_json_integer(json, "untouched_bytes", heap.counted ? heap.total.untouched : FL_UNKNOWN);
    fl_json_open(json, "lines", '[');
    for (size_t i = 0; i < heap.line_count && i < JSON_LINES; i++)
        write_line_json(json, &heap.lines[i]);
    fl_json_close(json, ']');
    struct by_scope shares;
    add_up_scopes(&shares, &heap);
    fl_json_open(json, "scopes", '[');
    for (size_t i = 0; i < shares.count; i++) {
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "name", shares.items[i].scope->name);
        fl_json_integer(json, "bytes", shares.items[i].bytes);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    fl_json_close(json, '}');
    fl_heap_free(&heap);
}

void fl_heap_json(struct fl_json *json, const struct fl_facts *facts)
{
    fl_json_open(json, "heap", '{');
    for (const struct pair *pair = pairs; pair < pairs + FL_COUNT(pairs); pair++) {
        struct fl_heap peak, end;
        json->out->failed |= pair->read(&peak, &end, facts) != 0;
        write_json(json, pair->keys[0], peak);
        write_json(json, pair->keys[1], end);
    }
    fl_json_close(json, '}');
}
