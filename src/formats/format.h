/* The formats that a run can be exported in. To add one, define it in a file of its own, declare
 * it here and list it in formats.c. Its own options are described in cli/export.c. */
#ifndef FL_FORMAT_H
#define FL_FORMAT_H
#include "analysis/facts.h"
#include "inputs/importer.h"

struct fl_export_request {
    const char *path; /* as typed; "-" is standard output */
    const struct fl_export_option {
        const char *name, *text;
    } * options;
    size_t option_count;
};
/* The last value of one of the format's own options, "" for a flag, or NULL if it was not given. */
const char *fl_export_option(const struct fl_export_request *request, const char *name);

enum fl_destination {
    FL_TO_STREAM, /* gets only the first file */
    FL_TO_FILE,   /* the first file goes there, and the others beside it */
    FL_TO_FOLDER,
};

struct fl_export {
    const struct fl_facts *facts;
    struct fl_view *view; /* only if the format `shows_view` */
    const struct fl_export_request *request;
    struct fl_progress *progress; /* its total is one scan of all: set it to what you make */
    enum fl_destination destination;
    bool on_terminal;
    struct fl_outputs *outputs; /* private */
};

/* Ends the previous file and starts the next. In a folder it is called `name`, with the format's
 * extension unless it has a dot. `meaning` tells the user what it holds. Both are copied.
 * Never NULL: a failure shows when the export ends. */
struct fl_buffer *fl_export_file(struct fl_export *export, const char *name, const char *meaning);
/* Call it after each record: it may write out and empty the buffer. False once the export has
 * failed, when more work is useless. */
bool fl_export_drain(struct fl_export *export);
/* For FL_TO_FOLDER: an empty folder to fill by other means, whose files are then published with
 * the rest. NULL after a failure. */
const char *fl_export_folder(struct fl_export *export, const char *meaning);
/* For FL_TO_FOLDER: the files there that match this glob are an earlier export of the same thing.
 * They are removed when this one is published. */
void fl_export_replace(struct fl_export *export, const char *pattern);

struct fl_format {
    const char *name;
    const char *extension;      /* with its dot; NULL if it writes no files */
    bool binary;                /* refused on a terminal */
    bool folder;                /* the path is always a folder */
    bool shows_view;            /* it needs the whole analysis, not only the facts */
    const char *const *options; /* the names of its own, ending with NULL; or NULL */
    /* May be NULL. Called before anything is read; a failure is bad usage. */
    int (*check)(const struct fl_export_request *request, struct fl_error *error);
    /* Nothing is published if it fails. *error starts as "out of memory". */
    int (*write)(struct fl_export *export, struct fl_error *error);
};

enum fl_destination fl_export_destination(const struct fl_format *format,
                                          const struct fl_export_request *request);
/* Refuses, before anything is read, a request that the format cannot meet. */
int fl_export_check(const struct fl_format *format, const struct fl_export_request *request,
                    struct fl_error *error);
/* Writes and publishes the files, and says which. -EPIPE needs no message. */
int fl_export_run(const struct fl_format *format, const struct fl_export_request *request,
                  struct fl_reader *reader, struct fl_error *error);
/* Likewise for one file that is already made. The caller asks the next about each of its runs. */
int fl_export_bytes(const struct fl_format *format, const char *path, const struct fl_buffer *bytes,
                    const char *meaning, struct fl_error *error);
/* Fails if writing there would destroy a part of the run. */
int fl_export_spare_input(const struct fl_run_info *run, const char *path, struct fl_error *error);

extern const struct fl_format fl_folded_format, fl_html_format;
extern const struct fl_format fl_moose_format, fl_stormlog_format;
extern const struct fl_format fl_perfetto_format, fl_wandb_format;
extern const struct fl_format fl_csv_format, fl_json_format, fl_parquet_format;
/* Ends with NULL. */
extern const struct fl_format *const fl_formats[];

/* Likewise for what can be read, in the order in which each is asked to recognise a file. */
extern const struct fl_importer *const fl_importers[];
extern const struct fl_importer fl_pack_importer;
extern const struct fl_importer fl_stormlog_importer;
extern const struct fl_importer fl_gpufl_importer;
extern const struct fl_importer fl_moose_importer;
extern const struct fl_importer fl_snapshot_importer;
#endif
