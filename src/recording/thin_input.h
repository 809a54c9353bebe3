/* The files that one thinning merges, read block by block. */
#ifndef FL_THIN_INPUT_H
#define FL_THIN_INPUT_H
#include "recording/block_file.h"
#include "recording/catalog.h"
#include "recording/names.h"
#include "recording/thin.h"

struct fl_file_name fl_thin_input_name(const struct fl_thinning *job, uint32_t index);

struct fl_input_block {
    const struct fl_block_file *file;
    struct fl_found found;
    bool in_archive;
};

/* Passes every block to `read`, which returns 0, -EBADMSG to go on, or another -errno to stop.
 * Damaged blocks and missing files are passed over. 0 or -errno. */
int fl_thin_read(const struct fl_thinning *job, struct fl_loader *loader,
                 int (*read)(void *context, const struct fl_input_block *block), void *context);

/* Drafts what the archive keeps of the samples and heap of the catalog's tracks. `duration` is the
 * input's. 0 or -errno. */
int fl_thin_read_stacks(const struct fl_thinning *job, struct fl_loader *loader,
                        struct fl_catalog *catalog, int64_t duration, struct fl_buffer *drafts);
#endif
