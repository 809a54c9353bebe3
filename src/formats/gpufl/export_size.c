/* Chooses how much of a long run becomes events, as each costs Python a dict. */
#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/io.h"
#include "formats/gpufl/viewer.h"
#include "recording/work.h"

#define FINEST_SUMMARY (10 * FL_SECOND)

enum {
    MOST_EVENTS = 1000000,
    MOST_WHOLE = 100000, /* of samples, and of the other events */
    STRETCHES = 1000,
    SUMMARIES = 250, /* at least, of a series */
};

struct census {
    int64_t from, stretch, rows;
    int64_t ended[STRETCHES]; /* events of scopes and work */
};

static void count_rows(void *census, const struct fl_rows *rows)
{
    ((struct census *)census)->rows += (int64_t)rows->count;
}

static void count_end(struct census *census, int64_t time, int64_t events)
{
    census->ended[fl_min(fl_max(time - census->from, 0) / census->stretch, STRETCHES - 1)] +=
        events;
}

static void count_spans(void *census, const struct fl_spans *spans)
{
    for (const struct fl_span *span = spans->items; span < spans->items + spans->count; span++)
        count_end(census, span->begin + span->duration, 2);
}

static void count_work(void *census, const struct fl_track *stream, const struct fl_work *work,
                       const char *name, const struct fl_scope *scope)
{
    (void)stream, (void)name, (void)scope;
    count_end(census, work->begin + work->duration, 1);
}

/* Returns how many are kept. */
static int64_t keep_latest(const struct census *census, int64_t *since)
{
    int64_t kept = 0;
    for (int64_t at = STRETCHES; at--; kept += census->ended[at]) {
        if (kept && census->ended[at] && kept + census->ended[at] > MOST_WHOLE) {
            *since = census->from + (at + 1) * census->stretch;
            break;
        }
    }
    return kept;
}

int fl_gpufl_choose_extent(struct fl_reader *reader, struct fl_events_extent *extent,
                           struct fl_error *error)
{
    const struct fl_run_info *run = fl_reader_info(reader);
    struct census census = { .from = fl_run_begin(run), .stretch = 1 };
    for (size_t i = 0; i < run->stream_count; i++)
        census.stretch = fl_max(
            census.stretch, (fl_or(run->streams[i].last_time, 0) - census.from) / STRETCHES + 1);
    *extent = (struct fl_events_extent){ .since = FL_UNKNOWN };
    struct fl_visitor counting = { count_rows, .spans = count_spans, .work = count_work,
                                   .context = &census };
    int result = fl_reader_scan(reader, &counting);
    int64_t whole = census.rows, others = keep_latest(&census, &extent->since);
    if (!result && whole > MOST_WHOLE) {
        extent->resolution = fl_max(census.stretch * (STRETCHES / SUMMARIES), FINEST_SUMMARY);
        counting =
            (struct fl_visitor){ count_rows, .context = &census, .resolution = extent->resolution };
        census.rows = 0;
        result = fl_reader_scan(reader, &counting);
    }
    if (!result && census.rows + others > MOST_EVENTS)
        return fl_fail(error, -E2BIG,
                       "'%s' has %" PRId64 " events, and the limit is %d: choose a part, as with "
                       "last=\"1m\" or rank=0, or draw it all with 'floodline plot'",
                       run->path, census.rows + others, MOST_EVENTS);
    if (census.rows < whole)
        fl_say("'%s' is long, so its samples are minima and maxima", run->path);
    if (extent->since != FL_UNKNOWN)
        fl_say("'%s' has too many scopes and kernels, so those of its first %.1fs are left out; "
               "from_ and to choose another part",
               run->path, (double)extent->since / FL_SECOND);
    return result;
}
