/* A run, or a part of it, as one file. docs/format.md gives its bytes. */
#ifndef FL_PACK_H
#define FL_PACK_H
#include "formats/format.h"
#include "recording/copy.h"

#define FL_PACK_MANIFEST "floodline-pack.json"
#define FL_PACK_VERSION 1

struct fl_pack_request {
    struct fl_export_request export; /* this is what fl_pack_format is given */
    bool no_output;
    struct fl_buffer *contents; /* gets the list of what the pack holds */
};

/* Not among fl_formats: it has a command of its own. */
extern const struct fl_format fl_pack_format;

bool fl_is_pack(const char *path);
/* Refuses, before its data is read, a run whose recording takes more than `limit` bytes. */
int fl_pack_check_size(const struct fl_reader *reader, bool no_output, int64_t limit,
                       struct fl_error *error);

/* For the files here. */
void fl_pack_list(const struct fl_facts *facts, const struct fl_copy_counts *counts, bool no_output,
                  struct fl_buffer *out);
/* A file without a name, on disk where that can be had. Its descriptor, or -errno. */
int fl_pack_scratch(void);
#endif
