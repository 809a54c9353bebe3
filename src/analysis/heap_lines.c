/* Adds up a heap's sites by line. A million sites have only thousands of places, and only those are
 * compared. */
#include <errno.h>
#include <stdlib.h>

#include "analysis/heap.h"
#include "base/array.h"
#include "recording/dictionary.h"

/* A place as one frame spells it. */
struct spelling {
    struct fl_place place;
    uint32_t id;
};

struct grouping {
    struct fl_dictionary ids;
    struct spelling *spellings;
    size_t capacity;
    uint32_t *by_stack; /* a spelling's id plus 1; the last is for no stack */
    uint32_t *lines;    /* by spelling */
};

static int larger_first(const struct fl_holding *a, const struct fl_holding *b)
{
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? 1 : -1;
    return (a->untouched < b->untouched) - (a->untouched > b->untouched);
}

static int sites_by_size(const void *a, const void *b)
{
    const struct fl_site_change *first = a, *second = b;
    int order = larger_first(&first->holding, &second->holding);
    return order ? order : first->site->index < second->site->index ? -1 : 1;
}

void fl_heap_sort_sites(struct fl_heap *heap)
{
    if (heap->site_count)
        qsort(heap->sites, heap->site_count, sizeof *heap->sites, sites_by_size);
}

static int lines_by_size(const void *a, const void *b)
{
    const struct fl_heap_line *first = a, *second = b;
    int order = larger_first(&first->holding, &second->holding);
    return order ? order : fl_place_compare(&first->place, &second->place);
}

static int by_place(const void *a, const void *b)
{
    return fl_place_compare(&((const struct spelling *)a)->place,
                            &((const struct spelling *)b)->place);
}

static void add_holding(struct fl_holding *sum, const struct fl_holding *part)
{
    sum->bytes = fl_saturated_sum(sum->bytes, part->bytes);
    sum->untouched = fl_saturated_sum(sum->untouched, part->untouched);
    sum->blocks = fl_saturated_sum(sum->blocks, part->blocks);
}

static uint32_t *spelling_of(const struct grouping *grouping, const struct fl_facts *facts,
                             const struct fl_site *site)
{
    return &grouping->by_stack[site->stack ? site->stack->index : facts->run->stack_count];
}

static int number_lines(struct grouping *grouping, struct fl_heap *heap,
                        const struct fl_facts *facts)
{
    for (size_t i = 0; i < heap->site_count; i++) {
        const struct fl_site *site = heap->sites[i].site;
        uint32_t *known = spelling_of(grouping, facts, site);
        if (*known || site->kind == FL_HEAP_ARENA)
            continue;
        struct fl_place place = fl_blame(site->stack);
        uintptr_t key[] = { (uintptr_t)place.frame, (uintptr_t)place.location.function,
                            (uintptr_t)place.location.file, place.location.line };
        uint32_t id = fl_dictionary_id(&grouping->ids, key, sizeof key, true);
        if (id == FL_NO_ID || !FL_RESERVE(grouping->spellings, grouping->capacity, (size_t)id + 1))
            return -ENOMEM;
        grouping->spellings[id] = (struct spelling){ place, id };
        *known = id + 1;
    }
    size_t count = grouping->spellings ? grouping->ids.count : 0;
    if (!(grouping->lines = calloc(count + 1, sizeof *grouping->lines)))
        return -ENOMEM;
    if (count)
        qsort(grouping->spellings, count, sizeof *grouping->spellings, by_place);
    for (size_t i = 0; i < count; i++) {
        heap->line_count += !i || by_place(&grouping->spellings[i - 1], &grouping->spellings[i]);
        grouping->lines[grouping->spellings[i].id] = (uint32_t)heap->line_count - 1;
    }
    return 0;
}

static int add_up(const struct grouping *grouping, struct fl_heap *heap,
                  const struct fl_facts *facts)
{
    struct fl_holding *largest = calloc(heap->line_count + 1, sizeof *largest);
    uint32_t *last_lines = calloc(facts->run->track_count + 1, sizeof *last_lines);
    struct fl_dictionary holders = { 0 }; /* pairs of a line and a process */
    heap->lines = calloc(heap->line_count + 1, sizeof *heap->lines);
    int result = largest && last_lines && heap->lines ? 0 : -ENOMEM;
    for (size_t i = 0; i < heap->site_count && !result; i++) {
        const struct fl_site_change *held = &heap->sites[i];
        if (held->site->kind == FL_HEAP_ARENA)
            continue;
        uint32_t at = grouping->lines[*spelling_of(grouping, facts, held->site) - 1];
        struct fl_heap_line *line = &heap->lines[at];
        add_holding(&line->holding, &held->holding);
        add_holding(&heap->total, &held->holding);
        if (!line->site || larger_first(&held->holding, &largest[at]) < 0) {
            largest[at] = held->holding;
            line->site = held->site;
            line->place = fl_blame(held->site->stack);
            line->process = fl_facts_process(facts, held->site->track);
        }
        if (last_lines[held->site->track->index] == at + 1)
            continue;
        last_lines[held->site->track->index] = at + 1;
        uintptr_t pair[] = { at, (uintptr_t)fl_facts_process(facts, held->site->track) };
        size_t before = holders.count;
        result = fl_dictionary_id(&holders, pair, sizeof pair, true) == FL_NO_ID ? -ENOMEM : 0;
        line->processes += holders.count - before;
    }
    fl_dictionary_free(&holders);
    free(last_lines);
    free(largest);
    return result;
}

int fl_heap_group_lines(struct fl_heap *heap, const struct fl_facts *facts)
{
    struct grouping grouping = { .by_stack =
                                     calloc(facts->run->stack_count + 1, sizeof(uint32_t)) };
    int result = grouping.by_stack ? number_lines(&grouping, heap, facts) : -ENOMEM;
    result = result ? result : add_up(&grouping, heap, facts);
    heap->line_count = result ? 0 : heap->line_count;
    if (heap->line_count)
        qsort(heap->lines, heap->line_count, sizeof *heap->lines, lines_by_size);
    fl_dictionary_free(&grouping.ids);
    free(grouping.spellings);
    free(grouping.by_stack);
    free(grouping.lines);
    return result;
}
