/* Which lines hold a GPU's memory, from an allocator's history. */
#include <errno.h>
#include <stdlib.h>

#include "analysis/gpu_leaks.h"
#include "analysis/gpu_oom_text.h"
#include "base/array.h"

struct site_state {
    struct fl_gpu_line line;
    int64_t least[2]; /* in each stretch */
};

struct reading {
    const struct fl_track *allocator;
    struct fl_stretch stretches[2];
    struct site_state *sites; /* by index */
};

static void take_changes(void *context, const struct fl_heap_changes *changes)
{
    struct reading *reading = context;
    for (size_t i = 0; changes->track == reading->allocator && i < changes->count; i++) {
        struct site_state *state = &reading->sites[changes->items[i].site->index];
        int64_t bytes = fl_or(fl_gpu_bytes(changes->items[i].holding.bytes), 0);
        state->line.site = changes->items[i].site;
        for (size_t s = 0; s < FL_COUNT(state->least); s++)
            if (changes->time <= reading->stretches[s].from)
                state->least[s] = bytes;
            else if (changes->time <= reading->stretches[s].to)
                state->least[s] = fl_min(state->least[s], bytes);
    }
}

static int largest_first(const void *a, const void *b)
{
    const struct fl_gpu_line *first = a, *second = b;
    return (first->bytes < second->bytes) - (first->bytes > second->bytes);
}

static int by_place(const void *a, const void *b)
{
    int order = fl_place_compare(&((const struct fl_gpu_line *)a)->place,
                                 &((const struct fl_gpu_line *)b)->place);
    return order ? order : largest_first(a, b);
}

int fl_largest_gpu_lines(const struct fl_facts *facts, const struct fl_track *allocator,
                         const struct fl_stretch *before, struct fl_stretch now,
                         struct fl_gpu_line *lines, int most)
{
    size_t count = 0, merged = 0;
    if (!fl_has_history(allocator) || !facts->run->site_count)
        return 0;
    struct reading reading = { allocator,
                               { before ? *before : (struct fl_stretch){ -1, -1 }, now },
                               calloc(facts->run->site_count, sizeof *reading.sites) };
    struct site_state *sites = reading.sites;
    int result = sites ? fl_reader_scan(facts->reader,
                                        &(struct fl_visitor){
                                            .heap = take_changes,
                                            .context = &reading,
                                            .stream = &facts->run->streams[allocator->stream] })
                       : -ENOMEM;
    for (size_t i = 0; !result && i < facts->run->site_count; i++) {
        const struct fl_site *site = sites[i].line.site;
        if (site)
            sites[count++].line = (struct fl_gpu_line){ fl_blame(site->stack), site,
                                                        sites[i].least[1] - sites[i].least[0] };
    }
    if (count)
        qsort(sites, count, sizeof *sites, by_place);
    for (size_t i = 0; i < count; i++) {
        struct fl_gpu_line *last = merged ? &sites[merged - 1].line : NULL;
        if (last && fl_place_compare(&last->place, &sites[i].line.place) == 0)
            last->bytes = fl_saturated_sum(last->bytes, sites[i].line.bytes);
        else
            sites[merged++].line = sites[i].line;
    }
    if (merged)
        qsort(sites, merged, sizeof *sites, largest_first);
    for (; result >= 0 && result < most && (size_t)result < merged && sites[result].line.bytes > 0;
         result++)
        lines[result] = sites[result].line;
    free(sites);
    return result;
}
