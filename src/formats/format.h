/* The formats that a run can be exported in. To add one, define it in a file of its own, declare
 * it here and list it in formats.c. */
#ifndef FL_FORMAT_H
#define FL_FORMAT_H
#include "analysis/facts.h"

enum fl_metric {
    FL_METRIC_ANY,
    FL_METRIC_TIME,
    FL_METRIC_CPU,
    FL_METRIC_BYTES,
};

struct fl_export_request {
    enum fl_metric metric;
    enum {
        FL_AT_PEAK,
        FL_AT_END,
        FL_AT_TIME
    } at;
    int64_t time;
};

enum {
    FL_MAX_EXPORTED = 2
};

/* The files of one export. The first goes where the user asked, and the others beside it. */
struct fl_exported {
    struct fl_exported_file {
        const char *name;    /* a word for its file's name */
        const char *meaning; /* for the user */
        struct fl_buffer contents;
    } files[FL_MAX_EXPORTED];
    size_t count;
};
void fl_exported_free(struct fl_exported *exported);

struct fl_format {
    const char *name, *extension;
    /* Adds at least one file, or fails with the reason in *error. */
    int (*write)(const struct fl_facts *facts, const struct fl_export_request *request,
                 struct fl_exported *exported, struct fl_error *error);
};

extern const struct fl_format fl_folded_format;
/* Ends with NULL. */
extern const struct fl_format *const fl_formats[];
#endif
