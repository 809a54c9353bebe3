/* What the headers of a loaded ELF file say. */
#ifndef FL_IMAGE_H
#define FL_IMAGE_H
#include "unwind/space.h"

/* The path given for code that is in no file, such as a JIT compiler's. Its offsets are 0. */
#define FL_ANONYMOUS_CODE "[anonymous]"

enum {
    FL_BUILD_ID_BYTES = 32,
    FL_BUILD_ID_TEXT = 2 * FL_BUILD_ID_BYTES + 1
};

struct fl_image {
    uint64_t bias;        /* what loading added to the file's addresses */
    uint64_t start, end;  /* of all its segments */
    uint64_t first_end;   /* of what the first segment takes from the file */
    uint64_t frame_table; /* .eh_frame_hdr, or 0 */
    uint64_t segments;    /* the program headers */
    unsigned segment_count;
};

/* `header` is where the start of the file is mapped. */
bool fl_read_image(const struct fl_space *space, uint64_t header, struct fl_image *image);
/* In hex; "" if there is none. */
void fl_read_build_id(const struct fl_space *space, const struct fl_image *image,
                      char text[static FL_BUILD_ID_TEXT]);
#endif
