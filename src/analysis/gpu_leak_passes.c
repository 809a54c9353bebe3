/* The leak of an evaluation that keeps its outputs. It takes no step, and may fill the card in a
 * second at the end of a long run, so it is sought in the passes and not in the series' shape. */
#include "analysis/gpu_leaks.h"
#include "analysis/gpu_ooms.h"
#include "base/array.h"

enum {
    /* Training may itself take several forward passes to each backward, as in an unrolled RNN. */
    TIMES_THE_USUAL = 4,
    CARD_PARTS = 8,
    HALF_PARTS = 8, /* each half of the time has at least one part in so many of the growth */
};

struct holdings {
    const struct fl_track *allocator;
    int64_t times[3], held[3]; /* as the first pass began, halfway, and as the last did */
};

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct holdings *holdings = context;
    const int64_t *allocated =
        rows->track == holdings->allocator ? fl_rows_column(rows, "allocated") : NULL;
    for (size_t i = 0; allocated && i < rows->count; i++)
        for (size_t at = 0; at < FL_COUNT(holdings->times); at++)
            if (rows->times[i] <= holdings->times[at])
                holdings->held[at] = fl_or(fl_gpu_bytes(allocated[i]), holdings->held[at]);
}

int fl_seek_leak_in_passes(const struct fl_facts *facts, const struct fl_gpu_holder *holder,
                           const struct fl_gpu_oom *oom, struct fl_gpu_leak *leak)
{
    const struct fl_forward_passes *passes = &oom->passes;
    int64_t from = passes->first, to = passes->last;
    if (!passes->rounds || passes->count < TIMES_THE_USUAL * passes->trained / passes->rounds ||
        to <= from || oom->card.total == FL_UNKNOWN || fl_is_generating(oom->stack))
        return 0;
    struct holdings holdings = { oom->allocator, { from, from + (to - from) / 2, to }, { 0 } };
    int result = fl_reader_scan(facts->reader,
                                &(struct fl_visitor){ .rows = take_rows,
                                                      .context = &holdings,
                                                      .stream = holder->process->node->stream });
    const int64_t *held = holdings.held;
    int64_t gain = held[2] - held[0];
    if (result || gain <= oom->card.total / CARD_PARTS ||
        fl_min(held[1] - held[0], held[2] - held[1]) < gain / HALF_PARTS)
        return result;
    *leak = (struct fl_gpu_leak){
        .holder = holder,
        .growth = { .climb = { .from = from, .to = to, .base = held[0], .gain = gain },
                    .processes = 1,
                    .total = gain,
                    .per_step = gain / (passes->count - 1),
                    .step = "forward" },
        .kept = gain,
        .convincing = true,
        .untrained = true,
    };
    return 1;
}
