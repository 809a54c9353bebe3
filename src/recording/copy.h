/* Writes what a reader gives of one stream as a new stream, which reads the same. It is encoded
 * afresh, so its bytes hold nothing else. */
#ifndef FL_COPY_H
#define FL_COPY_H
#include "recording/reader.h"

/* Stands for the message of an error in a copy without output. */
#define FL_LEFT_OUT "(left out)"

struct fl_copy_options {
    int fd;           /* as for fl_writer_open_file */
    const char *name; /* of the new stream */
    bool no_output;   /* nor the messages of errors, which jobs print too */
    struct fl_progress *progress;
};

struct fl_copy_counts {
    int64_t rows, spans, marks, lines, samples, heap_changes, work;
    int64_t totalled_spans, totalled_work;
};

/* Adds to *counts. 0 or -errno. */
int fl_reader_copy(struct fl_reader *reader, size_t stream, const struct fl_copy_options *options,
                   struct fl_copy_counts *counts);
#endif
