/* Finds the intact blocks of a file, whatever lies between them, and loads their payloads. */
#ifndef FL_BLOCK_FILE_H
#define FL_BLOCK_FILE_H
#include "recording/block.h"

/* The stretch of a file that was read last. Start with `{ 0 }`, and free `bytes`. */
struct fl_window {
    char *bytes;
    int64_t start, end;
};

struct fl_block_file {
    int fd;
    int64_t start, size; /* of its stretch of the descriptor */
    char *snapshot;      /* if not NULL, the contents */
    bool trusted;        /* its checksums need no checking */
    bool borrowed;       /* `fd` is not ours to close */
    char *name;          /* if not NULL, `fd` is its folder's, and a loader opens it to read it */
    uint64_t serial;     /* by which that loader knows it again */
    struct fl_window *window; /* if not NULL, small reads share one large one */
};

/* -EINVAL if it is not a regular file; otherwise 0 or -errno. */
int fl_block_file_open(int folder, const char *name, struct fl_block_file *file);
/* Borrows `fd`. */
struct fl_block_file fl_block_file_within(int fd, int64_t start, int64_t size);
/* Gives up its descriptor, and borrows its folder's. 0 or -ENOMEM. */
int fl_block_file_park(struct fl_block_file *file, int folder, const char *name);
/* Copies the contents into memory, for a file that is rewritten in place. 0 or -ENOMEM. */
int fl_block_file_snapshot(struct fl_block_file *file);
void fl_block_file_close(struct fl_block_file *file);

struct fl_found {
    struct fl_block block;
    int64_t offset;
    bool intact; /* if not, only its header is */
};

static inline int64_t fl_found_end(const struct fl_found *found)
{
    return found->offset + FL_BLOCK_HEADER_SIZE + found->block.stored_size;
}

/* Working memory. Start with `{ 0 }`. */
struct fl_loader {
    struct fl_buffer stored, raw;
    struct fl_codec codec;
    struct fl_block_file unparked; /* open if it has a serial */
};
void fl_loader_free(struct fl_loader *loader);

/* Finds the next block from *offset on, and moves *offset past it. 0, -ENODATA or -ENOMEM. */
int fl_block_file_next(const struct fl_block_file *file, struct fl_loader *loader, int64_t *offset,
                       struct fl_found *found);
/* As fl_block_file_next, but reads no payload where the next header follows as it should. `intact`
 * may then be wrong, which loading shows. */
int fl_block_file_skim(const struct fl_block_file *file, struct fl_loader *loader, int64_t *offset,
                       struct fl_found *found);
/* As fl_block_file_next for a whole file, with far fewer reads. Start with `{ .file = ... }`. */
struct fl_block_walk {
    const struct fl_block_file *file;
    int64_t offset;
    struct fl_window ahead;
};
int fl_block_walk_next(struct fl_block_walk *walk, struct fl_loader *loader,
                       struct fl_found *found);
void fl_block_walk_end(struct fl_block_walk *walk);

/* The payload lasts until the loader is used again. 0, -EBADMSG or -ENOMEM. */
int fl_block_file_load(const struct fl_block_file *file, struct fl_loader *loader,
                       const struct fl_found *found, struct fl_cursor *payload);
#endif
