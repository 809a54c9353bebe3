/* What the reader shares with selections and packs. */
#ifndef FL_READER_STATE_H
#define FL_READER_STATE_H
#include "base/lanes.h"
#include "recording/packed.h"
#include "recording/stream.h"

struct fl_selector;

struct fl_reader {
    struct fl_run_info info;
    void (*release)(void *owner);
    void *owner;
    struct fl_loader loader, side_loaders[FL_MAX_LANES - 1];
    struct fl_stream *streams;
    size_t stream_count;
    int *descriptors; /* that the streams borrow */
    size_t descriptor_count;
    struct fl_part_store parts;
    struct fl_stream_info *stream_infos;
    const struct fl_stream_info **hosts;
    const struct fl_track **tracks;
    char **damage;
    size_t damage_capacity;
    struct fl_packed packed;
    struct fl_selector *selector; /* NULL while all is read */
};

/* With their definitions and stacks. 0 or -errno. */
int fl_reader_open_streams(struct fl_reader *reader, const struct fl_run_plan *plan);
/* Again whenever streams have been dropped. 0 or -ENOMEM. */
int fl_reader_group_hosts(struct fl_reader *reader);
/* Takes over the sentence's memory. 0 or -ENOMEM. */
int fl_reader_add_damage(struct fl_reader *reader, struct fl_buffer *sentence);
/* Events, up to INT64_MAX. */
uint64_t fl_stream_losses(const struct fl_stream *stream);
void fl_reader_count_losses(struct fl_reader *reader);

/* The calling lane's. */
static inline struct fl_loader *fl_reader_loader(struct fl_reader *reader)
{
    return fl_lane() ? &reader->side_loaders[fl_lane() - 1] : &reader->loader;
}

/* As fl_stream_scan, with either the visitor or tallies. */
int fl_selector_scan(struct fl_selector *selector, size_t stream, const struct fl_visitor *visitor,
                     struct fl_tally *tally, struct fl_work_tally *work);
void fl_selector_free(struct fl_selector *selector);
#endif
