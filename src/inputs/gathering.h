/* The streams, notes and descriptions of the inputs that are becoming one run. No call fails:
 * running out of memory sets `failed`. */
#ifndef FL_GATHERING_H
#define FL_GATHERING_H
#include "recording/dictionary.h"
#include "recording/run_plan.h"

/* Of text that the gathering keeps. */
struct fl_texts {
    const char **items;
    size_t count, capacity;
};

struct fl_stream_source {
    const char *run; /* floodline's id for it, or NULL */
    size_t input;    /* the first that was gathered after it */
    bool original;   /* not from a pack */
};

struct fl_gathering {
    const char *wanted_run; /* or NULL */
    struct fl_progress progress;
    uint64_t skipped_records;
    bool failed;

    struct fl_stream_place *streams;
    struct fl_stream_source *sources; /* one for each stream, until copies are dropped */
    size_t stream_count, stream_capacity, source_capacity;
    struct fl_input_info *inputs;
    size_t input_count, input_capacity;
    struct fl_texts notes;
    int *descriptors;
    size_t descriptor_count, descriptor_capacity;
    struct fl_kept *kept;
};

/* Copies that last as long as the reader. The first accepts NULL. */
const char *fl_gather_text(struct fl_gathering *gathering, const char *text);
const char *const *fl_gather_texts(struct fl_gathering *gathering, const char *const *texts,
                                   size_t count);
void fl_gather_append(struct fl_gathering *gathering, struct fl_texts *texts, const char *text);

/* Takes over a descriptor that streams refer to. */
void fl_gather_descriptor(struct fl_gathering *gathering, int fd);
/* These copy all that they are given. An input comes after its streams. */
void fl_gather_stream(struct fl_gathering *gathering, const char *run,
                      const struct fl_stream_place *place);
void fl_gather_input(struct fl_gathering *gathering, const struct fl_input_info *input);
__attribute__((format(printf, 2, 3))) void fl_gather_note(struct fl_gathering *gathering,
                                                          const char *format, ...);

/* Adds the wanted or newest run of a recording. `path` is as for fl_reader_open. */
int fl_gather_recording(struct fl_gathering *gathering, const char *path, struct fl_error *error);

void fl_gathering_close_descriptors(struct fl_gathering *gathering);
/* Of one that was allocated with calloc. */
void fl_gathering_free(void *gathering);
#endif
