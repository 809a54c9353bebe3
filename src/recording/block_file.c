#include "recording/block_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"

enum {
    SEARCH_WINDOW = 4096,
    READ_AHEAD = 64 << 10,
    MAX_SNAPSHOT = 64 << 20,
};

int fl_block_file_open(int folder, const char *name, struct fl_block_file *file)
{
    /* Without O_NONBLOCK a FIFO would hold us. */
    *file = (struct fl_block_file){
        .fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY),
    };
    if (file->fd < 0)
        return errno == ENXIO ? -EINVAL : -errno;
    struct stat status;
    if (fstat(file->fd, &status) || !S_ISREG(status.st_mode)) {
        fl_close(&file->fd);
        return -EINVAL;
    }
    file->size = status.st_size;
    return 0;
}

struct fl_block_file fl_block_file_within(int fd, int64_t start, int64_t size)
{
    return (struct fl_block_file){ .fd = fd, .start = start, .size = size, .borrowed = true };
}

static void let_go(struct fl_block_file *file)
{
    if (file->borrowed)
        file->fd = -1;
    fl_close(&file->fd);
}

int fl_block_file_park(struct fl_block_file *file, int folder, const char *name)
{
    static _Atomic uint64_t parked;
    if (!(file->name = strdup(name)))
        return -ENOMEM;
    let_go(file);
    file->fd = folder;
    file->borrowed = true;
    file->serial = ++parked;
    return 0;
}

/* One that is gone by now, as thinning replaced it, reads as if it had been cut. */
static struct fl_block_file unpark(const struct fl_block_file *file, struct fl_loader *loader)
{
    struct fl_block_file open = *file, *kept = &loader->unparked;
    if (!file->name)
        return open;
    if (kept->serial != file->serial) {
        if (kept->serial)
            fl_block_file_close(kept);
        fl_block_file_open(file->fd, file->name, kept);
        kept->serial = file->serial;
    }
    open.fd = kept->fd;
    open.name = NULL;
    return open;
}

/* How many of `len` bytes could be read. */
static size_t read_direct(const struct fl_block_file *file, char *to, size_t len, int64_t offset)
{
    len = (size_t)fl_max(0, fl_min((int64_t)len, file->size - offset));
    if (file->snapshot && len) {
        memcpy(to, file->snapshot + offset, len);
        return len;
    }
    size_t done = 0;
    while (done < len) {
        ssize_t got = pread(file->fd, to + done, len - done, file->start + offset + (int64_t)done);
        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EINTR)
            break;
    }
    return done;
}

/* NULL if they are too many for the window, or not all there. */
static const char *peek(const struct fl_block_file *file, struct fl_window *window, size_t len,
                        int64_t offset)
{
    int64_t end = offset + (int64_t)len;
    if (len > READ_AHEAD || (!window->bytes && !(window->bytes = malloc(READ_AHEAD))))
        return NULL;
    if (offset < window->start || end > window->end) {
        window->start = offset;
        window->end = offset + (int64_t)read_direct(file, window->bytes, READ_AHEAD, offset);
    }
    return end <= window->end ? window->bytes + (offset - window->start) : NULL;
}

static size_t read_at(const struct fl_block_file *file, char *to, size_t len, int64_t offset)
{
    const char *bytes = file->window ? peek(file, file->window, len, offset) : NULL;
    if (!bytes)
        return read_direct(file, to, len, offset);
    memcpy(to, bytes, len);
    return len;
}

int fl_block_file_snapshot(struct fl_block_file *file)
{
    size_t len = (size_t)fl_min(file->size, MAX_SNAPSHOT);
    char *bytes = malloc(len + 1);
    if (!bytes)
        return -ENOMEM;
    file->size = (int64_t)read_at(file, bytes, len, 0);
    file->snapshot = bytes;
    let_go(file);
    return 0;
}

void fl_block_file_close(struct fl_block_file *file)
{
    let_go(file);
    free(file->name);
    free(file->snapshot);
    *file = (struct fl_block_file){ .fd = -1 };
}

void fl_loader_free(struct fl_loader *loader)
{
    fl_buffer_free(&loader->stored);
    fl_buffer_free(&loader->raw);
    fl_codec_free(&loader->codec);
    if (loader->unparked.serial)
        fl_block_file_close(&loader->unparked);
}

static bool find_header(const struct fl_block_file *file, int64_t offset, struct fl_found *found)
{
    char window[SEARCH_WINDOW + FL_BLOCK_HEADER_SIZE];
    for (; offset + FL_BLOCK_HEADER_SIZE <= file->size; offset += SEARCH_WINDOW) {
        size_t len = read_at(file, window, sizeof window, offset);
        for (size_t i = 0; i + FL_BLOCK_HEADER_SIZE <= len; i++) {
            if (window[i] == FL_BLOCK_MAGIC[0] && fl_block_parse(window + i, &found->block)) {
                found->offset = offset + (int64_t)i;
                return true;
            }
        }
    }
    return false;
}

static int read_stored(const struct fl_block_file *file, struct fl_loader *loader,
                       const struct fl_found *found)
{
    size_t len = found->block.stored_size;
    if (fl_found_end(found) > file->size)
        return -EBADMSG;
    fl_buffer_clear(&loader->stored);
    char *room = fl_buffer_room(&loader->stored, len);
    if (!room)
        return -ENOMEM;
    if (read_at(file, room, len, found->offset + FL_BLOCK_HEADER_SIZE) != len ||
        (!file->trusted && fl_checksum(room, len) != found->block.checksum))
        return -EBADMSG;
    fl_buffer_advance(&loader->stored, len);
    return 0;
}

/* Where to search after a bad payload. If bytes were removed from it, the next block starts
 * before its stated end. Skipping a part keeps nested headers from making the search quadratic. */
static int64_t resume_after(const struct fl_block_file *file, const struct fl_found *bad)
{
    int64_t end = fl_found_end(bad), start = bad->offset + FL_BLOCK_HEADER_SIZE;
    return end > file->size ? start : start + (end - start) / 16;
}

int fl_block_file_next(const struct fl_block_file *file, struct fl_loader *loader, int64_t *offset,
                       struct fl_found *found)
{
    struct fl_block_file open = unpark(file, loader);
    file = &open;
    if (!find_header(file, *offset, found))
        return -ENODATA;
    int result = read_stored(file, loader, found);
    found->intact = result == 0;
    *offset = found->intact ? fl_found_end(found) : resume_after(file, found);
    return result == -ENOMEM ? result : 0;
}

static bool header_at(const struct fl_block_file *file, int64_t offset, struct fl_found *found)
{
    char header[FL_BLOCK_HEADER_SIZE];
    *found = (struct fl_found){ .offset = offset, .intact = true };
    return read_at(file, header, sizeof header, offset) == sizeof header &&
           fl_block_parse(header, &found->block);
}

int fl_block_file_skim(const struct fl_block_file *file, struct fl_loader *loader, int64_t *offset,
                       struct fl_found *found)
{
    struct fl_block_file open = unpark(file, loader);
    file = &open;
    struct fl_found next;
    if (!header_at(file, *offset, found) || !header_at(file, fl_found_end(found), &next))
        return fl_block_file_next(file, loader, offset, found);
    *offset = next.offset;
    return 0;
}

static bool lies_ahead(struct fl_block_walk *walk, struct fl_found *found)
{
    const struct fl_block_file *file = walk->file;
    const char *header = peek(file, &walk->ahead, FL_BLOCK_HEADER_SIZE, walk->offset);
    *found = (struct fl_found){ .offset = walk->offset, .intact = true };
    if (!header || !fl_block_parse(header, &found->block))
        return false;
    size_t len = found->block.stored_size;
    const char *payload = peek(file, &walk->ahead, len, walk->offset + FL_BLOCK_HEADER_SIZE);
    return payload && (file->trusted || fl_checksum(payload, len) == found->block.checksum);
}

int fl_block_walk_next(struct fl_block_walk *walk, struct fl_loader *loader, struct fl_found *found)
{
    if (!lies_ahead(walk, found)) /* it is large, or damaged */
        return fl_block_file_next(walk->file, loader, &walk->offset, found);
    walk->offset = fl_found_end(found);
    return 0;
}

void fl_block_walk_end(struct fl_block_walk *walk)
{
    free(walk->ahead.bytes);
}

int fl_block_file_load(const struct fl_block_file *file, struct fl_loader *loader,
                       const struct fl_found *found, struct fl_cursor *payload)
{
    struct fl_block_file open = unpark(file, loader);
    int result = read_stored(&open, loader, found);
    *payload = fl_cursor_over(&loader->stored);
    if (result || found->block.codec == FL_CODEC_PLAIN)
        return result;
    if (found->block.codec != FL_CODEC_ZSTD)
        return -EBADMSG;
    size_t len = found->block.raw_size;
    fl_buffer_clear(&loader->raw);
    char *room = fl_buffer_room(&loader->raw, len);
    result = room ? fl_expand(&loader->codec, room, len, payload->at, payload->left) : -ENOMEM;
    if (!result)
        fl_buffer_advance(&loader->raw, len);
    *payload = fl_cursor_over(&loader->raw);
    return result;
}
