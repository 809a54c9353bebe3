/* Appends one stream to a run's folder. One thread calls these functions; none but
 * fl_writer_close waits for the disk, and none fails: what can't be kept is counted as lost.
 * Times are nanoseconds on the stream's clock, which starts at 0. */
#ifndef FL_WRITER_H
#define FL_WRITER_H
#include "recording/clock_log.h"
#include "recording/model.h"

#define FL_MIN_MAX_SIZE (64 * FL_KIB)

struct fl_parcel_pipe;
struct fl_work;
struct fl_writer;

struct fl_writer_options {
    int folder;                  /* the run's folder; borrowed */
    const char *stream;          /* as given to fl_folder_create */
    int64_t max_size;            /* of the stream's files together */
    int64_t wall_origin;         /* Unix time of the stream's time 0 */
    struct fl_parcel_pipe *pipe; /* takes the data in place of the folder; or NULL */
    /* Called at most once, from any thread, when the disk first fails or stalls. */
    void (*warn)(void *context, const char *message);
    void *context;
    int64_t shipped_every; /* if the folder is a spool; else 0 */
};

/* NULL when out of memory or threads. */
struct fl_writer *fl_writer_open(const struct fl_writer_options *options);

struct fl_file_options {
    int fd; /* borrowed; written from its position, which fl_writer_close leaves at the end */
    const char *run, *stream;
    int64_t wall_origin; /* may be FL_UNKNOWN */
    bool hasty;          /* for a file that is thrown away: not compressed, and quicker to write */
    bool copying;        /* of a reader's data: samples are not cut, and every stack has room */
};

/* A writer whose stream is one file, its segment 1. It does wait for the disk, needs no commits,
 * and never thins or drops for want of space. NULL when out of memory. */
struct fl_writer *fl_writer_open_file(const struct fl_file_options *options);

/* Defines a track and returns its id. Attributes are copied. */
uint32_t fl_writer_track(struct fl_writer *writer, const char *kind, uint32_t parent,
                         struct fl_attrs attrs);
/* Adds or replaces attributes of a track that has not been retired. */
void fl_writer_annotate(struct fl_writer *writer, uint32_t track, struct fl_attrs attrs);
/* Says that nothing more will come for a track. When thinning must drop retired tracks, it keeps
 * those of the highest `importance`. */
void fl_writer_retire(struct fl_writer *writer, uint32_t track, int64_t importance);

/* `layout` must outlive the writer; `values` has one entry for each of its columns. */
void fl_writer_row(struct fl_writer *writer, uint32_t track, const struct fl_layout *layout,
                   int64_t time, const int64_t *values);
void fl_writer_mark(struct fl_writer *writer, uint32_t track, int64_t time, const char *name,
                    struct fl_attrs attrs);
/* An `unfinished` line is replaced by the track's next line, if one comes. */
void fl_writer_line(struct fl_writer *writer, uint32_t track, int64_t time, const char *text,
                    size_t len, bool unfinished);

/* The id under which this writer knows a scope, which is copied. Equal scopes get one id. Beyond
 * some hundred thousand, or when out of memory, the id of a scope named "(other scopes)". */
uint32_t fl_writer_scope(struct fl_writer *writer, const struct fl_scope *scope);
/* Finished spans, whose `scope` is such an id. Each counts as two events. `self` and
 * `stage_self` are held between 0 and `duration`. While the disk fails or is far behind, only the
 * spans' totals are kept. */
void fl_writer_spans(struct fl_writer *writer, uint32_t track, const struct fl_span *spans,
                     size_t count);
void fl_writer_span_with(struct fl_writer *writer, uint32_t track, const struct fl_span *span,
                         struct fl_attrs attrs);
/* Replaces the track's open spans, of which `begin`, `scope`, `depth` and `flags` count. Costs
 * nothing on disk if they are unchanged. */
void fl_writer_open_spans(struct fl_writer *writer, uint32_t track, const struct fl_span *spans,
                          size_t count);

/* Ids under which this writer knows the parts of a stack, which are copied. Equal parts get one id.
 * 0 is none, and the answer when there is no room. A stack without room keeps its inner frames.
 * Ids rise, and are never used again. */
uint32_t fl_writer_python_frame(struct fl_writer *writer, const struct fl_location *location);
uint32_t fl_writer_native_frame(struct fl_writer *writer, const struct fl_module *module,
                                uint64_t offset);
/* `frames` is innermost first. */
uint32_t fl_writer_stack(struct fl_writer *writer, const uint32_t *frames, size_t count);
/* fl_writer_commit may forget frames and stacks, but not those of a site that holds something. One
 * that was forgotten counts as 0, and gets a new id when it is given again. */
bool fl_writer_knows(const struct fl_writer *writer, uint32_t id);
/* Names a native frame, innermost first. It applies to what was written before, too. */
void fl_writer_symbols(struct fl_writer *writer, uint32_t frame,
                       const struct fl_location *locations, size_t count);

/* `track` is a process's here and below. A periodic sample is cut to whole milliseconds. */
void fl_writer_sample(struct fl_writer *writer, uint32_t track, const struct fl_sample *sample,
                      uint32_t stack);

#define FL_NO_SCOPE UINT32_MAX

/* A site that holds something new. `scope` is an id from fl_writer_scope, or FL_NO_SCOPE. */
struct fl_site_update {
    uint32_t stack, scope;
    enum fl_heap_kind kind;
    struct fl_holding holding;
};
/* A track's times must not fall. The writer remembers what each site of a live track holds, so that
 * no loss of older data loses that. */
void fl_writer_heap(struct fl_writer *writer, uint32_t track, int64_t time,
                    const struct fl_site_update *updates, size_t count);

/* One piece of work (recording/work.h) on a `stream` track. Its `name` is the id of a scope that
 * has only a name, and its `scope` an id or FL_NO_SCOPE. Beyond an allowance only totals are kept.
 */
void fl_writer_work(struct fl_writer *writer, uint32_t track, const struct fl_work *work);

/* At `time`, this stream's Unix time (its wall origin plus `time`, whatever the wall clock has done
 * since) was ahead of the source's by `offset`, give or take `uncertainty`. Times must rise. */
void fl_writer_clock(struct fl_writer *writer, int64_t time, int64_t offset, int64_t uncertainty,
                     enum fl_clock_source source);

/* Counts events that the caller had to drop. */
void fl_writer_lost(struct fl_writer *writer, uint64_t events);

/* Sends everything given so far on its way to the disk. */
void fl_writer_commit(struct fl_writer *writer, int64_t now);
/* True while so much waits for the disk that bulk data, such as output, should be held back. */
bool fl_writer_backlogged(struct fl_writer *writer);

/* Finishes the stream and frees the writer. Gives up with -ETIMEDOUT when the disk has made no
 * progress for `patience`; the process should then exit. Otherwise 0, or the disk's -errno. */
int fl_writer_close(struct fl_writer *writer, int64_t now, int64_t patience);
#endif
