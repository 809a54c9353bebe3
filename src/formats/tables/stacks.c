/* The tables of stack samples and of the heap. */
#include <errno.h>
#include <stdlib.h>

#include "analysis/heap.h"
#include "formats/folded.h"
#include "formats/tables/filling.h"

#define STACK_COLUMNS                                                                              \
    FL_PLACE_COLUMNS,                                                                              \
    {                                                                                              \
        "stack", FL_CELL_LABEL                                                                     \
    }
#define STACK_CELLS(spelled)                                                                       \
    FL_PLACE_CELLS(&(spelled)->place.location),                                                    \
        FL_TEXT_CELL((spelled)->text.len ? (spelled)->text.data + 1 : NULL)

enum {
    SPELLED_STACKS = 256
};

struct spelled {
    const struct fl_stack *stack;
    struct fl_place place;
    struct fl_buffer text;
};

struct stack_state {
    struct spelled recent[SPELLED_STACKS], none;
    struct fl_site_change *on_gpus; /* by site: its last change */
};

static const struct spelled *spell(struct fl_filling *filling, const struct fl_stack *stack)
{
    struct stack_state *state = filling->state;
    struct spelled *spelled = stack ? &state->recent[stack->index % SPELLED_STACKS] : &state->none;
    if (spelled->stack != stack) {
        spelled->stack = stack;
        spelled->place = fl_blame(stack);
        fl_buffer_clear(&spelled->text);
        fl_fold_stack(&spelled->text, stack);
        filling->failed |= spelled->text.failed;
    }
    return spelled;
}

static void free_state(struct stack_state *state)
{
    for (size_t i = 0; i < SPELLED_STACKS; i++)
        fl_buffer_free(&state->recent[i].text);
    free(state->on_gpus);
}

static const struct fl_table_column sample_columns[] = {
    FL_TIME_COLUMNS,
    FL_OWNER_COLUMNS,
    { "tid", FL_CELL_INTEGER },
    { "reason", FL_CELL_LABEL },
    { "state", FL_CELL_LABEL },
    { "weight_ns", FL_CELL_INTEGER },
    { "faults", FL_CELL_INTEGER },
    STACK_COLUMNS,
};

static void take_sample(void *context, const struct fl_track *process,
                        const struct fl_sample *sample, const struct fl_stack *stack)
{
    static const char *const reasons[] = {
        [FL_SAMPLE_PERIODIC] = "periodic",
        [FL_SAMPLE_DUMP] = "dump",
        [FL_SAMPLE_CRASH] = "crash",
        [FL_SAMPLE_GPU_OOM] = "gpu_oom",
    };
    struct fl_filling *filling = context;
    const struct spelled *spelled = spell(filling, stack);
    FL_GIVE_ROW(filling, sample_columns, FL_TIME_CELLS(filling, sample->time),
                FL_OWNER_CELLS(fl_where(filling, process)), FL_INTEGER_CELL(sample->tid),
                FL_TEXT_CELL(sample->reason < FL_COUNT(reasons) ? reasons[sample->reason] : NULL),
                FL_TEXT_CELL(fl_state_name(sample->state)), FL_INTEGER_CELL(sample->weight),
                FL_INTEGER_CELL(sample->faults), STACK_CELLS(spelled));
}

static int fill_samples(struct fl_filling *filling)
{
    struct stack_state state = { 0 };
    filling->state = &state;
    int result = fl_filling_scan(filling);
    fl_note_thinning(filling, "so its equal samples are added up");
    free_state(&state);
    return result;
}

FL_DEFINE_TABLE(samples, sample_columns, .fill = fill_samples, .visitor.sample = take_sample);

static const struct fl_table_column heap_columns[] = {
    { "moment", FL_CELL_LABEL },
    FL_OWNER_COLUMNS,
    { "gpu", FL_CELL_INTEGER },
    { "kind", FL_CELL_LABEL },
    { "scope", FL_CELL_LABEL },
    { "bytes", FL_CELL_INTEGER },
    { "untouched_bytes", FL_CELL_INTEGER },
    { "blocks", FL_CELL_INTEGER },
    STACK_COLUMNS,
};

static void give_sites(struct fl_filling *filling, const char *moment,
                       const struct fl_site_change *sites, size_t count, bool on_gpus)
{
    for (size_t i = 0; i < count; i++) {
        const struct fl_site *site = sites[i].site;
        const struct fl_holding *holding = &sites[i].holding;
        /* The objects in arenas are counted. */
        if (!site || site->kind == FL_HEAP_ARENA || (site->kind == FL_HEAP_DEVICE) != on_gpus ||
            (!holding->bytes && !holding->untouched))
            continue;
        const struct fl_whereabouts *where = fl_where(filling, site->track);
        const struct spelled *spelled = spell(filling, site->stack);
        FL_GIVE_ROW(filling, heap_columns, FL_TEXT_CELL(moment), FL_OWNER_CELLS(where),
                    FL_INTEGER_CELL(where->gpu),
                    FL_TEXT_CELL(on_gpus ? "device" : fl_heap_kind_name(site->kind)),
                    FL_TEXT_CELL(site->scope ? site->scope->name : NULL),
                    FL_INTEGER_CELL(holding->bytes), FL_INTEGER_CELL(holding->untouched),
                    FL_INTEGER_CELL(holding->blocks), STACK_CELLS(spelled));
    }
}

static int give_heap(struct fl_filling *filling, const char *moment,
                     int (*gather)(struct fl_heap *heap, const struct fl_facts *facts))
{
    struct fl_heap heap;
    int result = gather(&heap, filling->facts);
    fl_heap_sort_sites(&heap);
    if (!result)
        give_sites(filling, moment, heap.sites, heap.site_count, false);
    fl_heap_free(&heap);
    return result;
}

static void take_changes(void *context, const struct fl_heap_changes *changes)
{
    const struct fl_filling *filling = context;
    const struct stack_state *state = filling->state;
    for (size_t i = 0; fl_is_on_device(changes) && i < changes->count; i++)
        state->on_gpus[changes->items[i].site->index] = changes->items[i];
}

static int fill_heap(struct fl_filling *filling)
{
    size_t sites = filling->facts->run->site_count;
    struct stack_state state = { .on_gpus = calloc(sites + 1, sizeof *state.on_gpus) };
    filling->state = &state;
    int result = state.on_gpus ? give_heap(filling, "peak", fl_heap_at_peak) : -ENOMEM;
    if (!result)
        result = give_heap(filling, "end", fl_heap_at_end);
    if (!result)
        result = fl_filling_scan(filling);
    if (!result)
        give_sites(filling, "end", state.on_gpus, sites, true);
    free_state(&state);
    return result;
}

FL_DEFINE_TABLE(heap, heap_columns, .fill = fill_heap, .visitor.heap = take_changes);
