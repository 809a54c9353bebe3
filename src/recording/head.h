/* The blocks that open and close a file. */
#ifndef FL_HEAD_H
#define FL_HEAD_H
#include "recording/block.h"
#include "recording/identity.h"

#define FL_FORMAT_VERSION 1

struct fl_head {
    uint64_t version, required_features;
    char run[64], stream[128];
    uint32_t index;         /* a segment's own; otherwise that of the last segment before it */
    uint32_t blocks_before; /* how many the last segment before it has */
    int64_t wall_origin;
    int64_t resolution; /* of an archive; otherwise 0 */
    struct fl_identity recorder;
};

struct fl_end {
    bool continues;
    uint64_t lost; /* in the whole stream so far */
};

void fl_seal_head(struct fl_sealer *sealer, const struct fl_head *head);
void fl_seal_end(struct fl_sealer *sealer, struct fl_end end);

/* 0, -EBADMSG, or -ENOTSUP with `version` and `required_features` filled in. */
int fl_head_parse(struct fl_cursor in, struct fl_head *head);
/* 0 or -EBADMSG. */
int fl_end_parse(struct fl_cursor in, struct fl_end *end);
#endif
