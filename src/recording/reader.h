/* Reads one run of a recording, finished or growing, as it was when opened. All times are
 * nanoseconds since the start of the run's earliest stream. */
#ifndef FL_READER_H
#define FL_READER_H
#include "base/error.h"
#include "base/progress.h"
#include "recording/totals.h"

struct fl_reader;
struct fl_work;
struct fl_work_tally;

enum fl_stream_state {
    FL_STREAM_FINISHED,
    FL_STREAM_GROWING,   /* its recorder is alive */
    FL_STREAM_ABANDONED, /* its recorder died or its disk failed: the tail file is still there */
    FL_STREAM_CUT,       /* its end was written, then lost */
};

/* How far a stream's host was ahead of the run's clock. The reader has taken it off every time, so
 * that host's own Unix time is the run's wall origin, plus the time, plus this. */
struct fl_clock_offset {
    int64_t offset;      /* 0 if nothing is known */
    int64_t uncertainty; /* either way; FL_UNKNOWN if the hosts' clocks are merely trusted */
    const char *source;  /* how it was found, or NULL */
    int64_t drift;       /* what it gained during the run; `offset` is then the last one measured */
};

struct fl_stream_info {
    const char *name;
    enum fl_stream_state state;
    bool outlived;              /* the job went on after its recorder had died */
    int64_t origin;             /* when its own clock began, or FL_UNKNOWN if it has no date */
    int64_t last_time;          /* of its newest data, or FL_UNKNOWN */
    int64_t thinned_until;      /* older rows are minima and maxima; FL_UNKNOWN if none are */
    int64_t thinned_resolution; /* the time that each minimum and maximum covers */
    struct fl_clock_offset clock;
    size_t host; /* its place among the run's; one without a name has a host to itself */
    const struct fl_stream_info *next_on_host; /* or NULL */
};

/* What was read of one format, or of one recording. */
struct fl_input_info {
    const char *format, *title; /* "floodline" for a recording or pack */
    const char *const *files;
    size_t file_count;
    const char *run_id;         /* of the chosen run, or NULL */
    const char *const *run_ids; /* of all that were found */
    size_t run_count;
    const char *const *session_ids; /* Stormlog's, of which a run may have several */
    size_t session_count;
};

/* Where a run came from, and what happened on the way. */
struct fl_provenance {
    const char *const *operands; /* as the user gave them; none if the reader found the path */
    size_t operand_count;
    const struct fl_input_info *inputs;
    size_t input_count;
    const char *const *notes; /* sentences */
    size_t note_count;
    uint64_t skipped_records; /* these are among the lost events */
};

struct fl_filter {
    const char *key, *values; /* a list, as the user gave it */
};

/* The part of the run that is read (recording/selection.h), or that a pack holds. */
struct fl_selected {
    int64_t from, to; /* FL_UNKNOWN where the window is open */
    const struct fl_filter *filters;
    size_t filter_count;
    bool some_processes;        /* a job's series are then the sums of those */
    const char *whole_findings; /* for analysis/whole_run.h; or NULL */
    const char *options;        /* that chose it, each after a space, for a shell; or NULL */
};

struct fl_run_info {
    const char *path, *id;
    size_t runs_in_folder;
    int64_t wall_origin; /* Unix time of time 0, or FL_UNKNOWN */
    const struct fl_stream_info *streams;
    size_t stream_count;
    const struct fl_stream_info *const *hosts; /* the first stream of each */
    size_t host_count;
    const struct fl_track *const *tracks; /* by stream, then by id */
    size_t track_count;
    size_t stack_count, site_count; /* their indexes are below these */
    uint64_t lost_events;           /* dropped while recording, or unreadable now */
    const char *const *damage;      /* one sentence for each thing that is missing */
    size_t damage_count;
    struct fl_provenance provenance;
    struct fl_selected selected;
};

static inline bool fl_is_selected(const struct fl_run_info *run)
{
    return run->selected.from != FL_UNKNOWN || run->selected.to != FL_UNKNOWN ||
           run->selected.filter_count;
}

/* There is no data before this time. */
static inline int64_t fl_run_begin(const struct fl_run_info *run)
{
    return fl_or(run->selected.from, 0);
}

/* Opens run `run_id` (NULL: the newest) of the recording at `path` (NULL: the newest in the
 * working directory). Damage is reported in fl_run_info, not as a failure. */
int fl_reader_open(const char *path, const char *run_id, struct fl_reader **reader,
                   struct fl_error *error);
void fl_reader_close(struct fl_reader *reader);

/* Valid, with all that it points to, until the reader is closed. */
const struct fl_run_info *fl_reader_info(const struct fl_reader *reader);
/* The track with this id in `near`'s stream, or NULL. */
const struct fl_track *fl_reader_track(const struct fl_reader *reader, const struct fl_track *near,
                                       int64_t id);

/* Every frame of the run, for naming those that its recorders did not, before any is blamed. The
 * names are copied, and last as long as the reader. */
const struct fl_frame *fl_reader_frames(const struct fl_reader *reader, size_t *count);
void fl_reader_name_frame(struct fl_reader *reader, size_t frame,
                          const struct fl_location *locations, size_t count);
/* Every site of a stream. Their indexes follow one another. A site's track may be NULL. */
const struct fl_site *fl_reader_sites(const struct fl_reader *reader, size_t stream, size_t *count);

/* Unless it is a sum, no sample stands for a longer time. */
#define FL_LONGEST_WEIGHT (60 * FL_SECOND)

struct fl_time_range {
    int64_t from, to;
};

/* A visitor's `resolution`, where that depends on the stream and the time. May be `{ 0 }`. */
struct fl_fineness {
    int64_t (*resolution)(const void *context, size_t stream, struct fl_time_range when);
    const void *context;
};

/* Data whose callback is NULL is not decoded. Arguments last only for the call, except tracks,
 * stacks and sites. */
struct fl_visitor {
    void (*rows)(void *context, const struct fl_rows *rows);
    void (*mark)(void *context, const struct fl_mark *mark);
    void (*line)(void *context, const struct fl_line *line);
    void (*spans)(void *context, const struct fl_spans *spans);
    /* In thinned data, periodic samples with the same thread, stack and state are added up. */
    void (*sample)(void *context, const struct fl_track *process, const struct fl_sample *sample,
                   const struct fl_stack *stack);
    void (*heap)(void *context, const struct fl_heap_changes *changes);
    /* Only what was kept in full. `scope` is NULL if none launched it; the ids mean nothing. */
    void (*work)(void *context, const struct fl_track *stream, const struct fl_work *work,
                 const char *name, const struct fl_scope *scope);
    void *context;
    size_t last_lines; /* if not 0, lines before each stream's last so many may be skipped */
    struct fl_progress *progress; /* if not NULL, a scan advances it by fl_reader_extent */

    /* Each of these makes a scan cheaper, as does asking for few of the rows' columns. */
    const struct fl_stream_info *stream; /* if not NULL, only this one of the run's */
    const char *layouts;                 /* if not NULL, only rows of these: "process allocator" */
    /* If not NULL, by track index: only the rows, samples and heaps of these, and nothing at all of
     * a stream that has none of them. */
    const bool *tracks;
    /* If not NULL, rows, marks, lines, samples and ends of spans outside it may be left out, some
     * seconds at a time. That includes a row whose values still hold at `from`. Changes of heaps
     * before it may come as with any `resolution`. */
    const struct fl_time_range *range;
    /* If not NULL, spans that lie wholly outside it may be left out. */
    const struct fl_time_range *overlap;
    /* If not 0, long runs may come as summaries, in buckets no wider than this. Each column of rows
     * keeps its extremes and its last value, and a longer pause is real. Samples are added up. A
     * heap keeps its emptiest, fullest and last moments, so it is true at each bucket's end. */
    int64_t resolution;
    struct fl_fineness fineness;
    /* If not NULL, what such rows cannot tell comes here before them: every row of a job's
     * `memory`, `high` and `peak`, and outside an archive rows of devices that have the true means.
     */
    void (*overview)(void *context, const struct fl_rows *rows);
    /* If not NULL, some minutes of a stream's spans may be offered here first, as totals in which
     * `rank` is the track's index. If it returns true, those spans do not come. */
    bool (*instead_of_spans)(void *context, const struct fl_totals *totals);
    /* For a caller that remembers what it has read. If not NULL, it may be asked before each of a
     * stream's chapters, some minutes each and numbered from 0. False leaves out all up to its
     * end. A change of a heap that follows may then change nothing. */
    bool (*reads_chapter)(void *context, size_t stream, size_t chapter);
    /* Hosts may be visited at the same time, each by one thread. Callbacks must then write only to
     * what belongs to their host, stream or track, or to their fl_lane() (base/lanes.h). */
    bool side_by_side;
};

/* The stored bytes of what a visitor takes, or with NULL of what any can. */
int64_t fl_reader_extent(const struct fl_reader *reader, const struct fl_visitor *visitor);

/* Visits stream after stream. Within one, each track's rows of a layout, samples and heap changes,
 * the marks, and the lines come oldest first. Spans that are kept only as totals do not come.
 * Memory does not grow with the data. 0 or -ENOMEM. */
int fl_reader_scan(struct fl_reader *reader, const struct fl_visitor *visitor);

/* Calls `work` for each stream, host by host, and hosts side by side. It may call the next function
 * for its own stream, so that what it needs for one is never held for all. Returns its failure. */
int fl_reader_each_stream(struct fl_reader *reader, int (*work)(void *context, size_t stream),
                          void *context);
int fl_reader_scan_stream(struct fl_reader *reader, size_t stream,
                          const struct fl_visitor *visitor);

/* Adds up every finished span of the run, those that were thinned away too. A span's rank is that
 * of its track or the nearest above that has one. Overwrites *totals, which is to be freed
 * whatever the result. 0 or -ENOMEM. */
int fl_reader_totals(struct fl_reader *reader, struct fl_totals *totals);
/* Likewise for all work on GPUs. A total's `track` is the track's index plus 1. */
int fl_reader_work_totals(struct fl_reader *reader, struct fl_work_tally *tally);
#endif
