#include "recording/shipping.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "recording/block.h"
#include "recording/names.h"
#include "recording/unshipped.h"

enum {
    WRITE_SIZE = 1 << 20,
    SEAM_SIZE = 64,
    MOST_TAIL = 256 << 20,
    ATTEMPTS = 4,
    LONG_AGO_S = 24 * 3600,
};

struct holdings {
    uint32_t archive, oldest, newest; /* 0 for none */
};

static struct fl_file_name name_of(const struct fl_shipping *shipping, enum fl_file_kind kind,
                                   uint32_t index)
{
    return fl_file_name(shipping->stream, kind, index);
}

/* Readers ignore a name with index 0. */
static struct fl_file_name draft_name(const struct fl_shipping *shipping)
{
    return name_of(shipping, FL_FILE_UNFINISHED_ARCHIVE, 0);
}

static int begin_draft(const struct fl_shipping *shipping)
{
    int fd = openat(shipping->to, draft_name(shipping).text,
                    O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : fd;
}

/* A network filesystem may report a failed write as late as the close. */
static int finish_writing(int fd, int result, bool sync)
{
    if (!result && sync && fsync(fd) && errno != EINVAL)
        result = -errno;
    return close(fd) && !result && errno != EINTR ? -errno : result;
}

static int publish(const struct fl_shipping *shipping, int fd, int result, const char *name,
                   bool sync)
{
    struct fl_file_name draft = draft_name(shipping);
    result = finish_writing(fd, result, sync);
    if (!result && renameat(shipping->to, draft.text, shipping->to, name))
        result = -errno;
    if (result)
        unlinkat(shipping->to, draft.text, 0);
    return result;
}

static int copy_rest(int source, int copy, off_t offset)
{
    char *bytes = malloc(WRITE_SIZE);
    int result = !bytes ? -ENOMEM : lseek(copy, offset, SEEK_SET) < 0 ? -errno : 0;
    for (ssize_t len = WRITE_SIZE; !result && len; offset += len) {
        len = pread(source, bytes, WRITE_SIZE, offset);
        result = len < 0 ? -errno : fl_write_all(copy, bytes, (size_t)len);
    }
    free(bytes);
    return result;
}

/* A fold that failed is cut off its segment, perhaps after some of it was shipped. */
static bool continues(int source, int copy, off_t size)
{
    char ours[SEAM_SIZE], theirs[SEAM_SIZE];
    off_t seam = size - SEAM_SIZE;
    return seam >= 0 && pread(source, ours, SEAM_SIZE, seam) == SEAM_SIZE &&
           pread(copy, theirs, SEAM_SIZE, seam) == SEAM_SIZE &&
           memcmp(ours, theirs, SEAM_SIZE) == 0;
}

/* Closing a segment for each shipment would leave thousands of files a week, so the open one's copy
 * grows as the original does. A reader allows for a torn end there. */
static int update_copy(const struct fl_shipping *shipping, int source, const char *name)
{
    struct stat status;
    int copy = openat(shipping->to, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (copy >= 0 && fstat(copy, &status) == 0 && continues(source, copy, status.st_size))
        return finish_writing(copy, copy_rest(source, copy, status.st_size), true);
    fl_close(&copy);
    copy = begin_draft(shipping);
    return copy < 0 ? copy : publish(shipping, copy, copy_rest(source, copy, 0), name, true);
}

/* -EAGAIN if thinning has just replaced it. */
static int ship_file(const struct fl_shipping *shipping, enum fl_file_kind kind, uint32_t index)
{
    struct fl_file_name name = name_of(shipping, kind, index);
    int source = openat(shipping->from, name.text, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return errno == ENOENT ? -EAGAIN : -errno;
    int result = update_copy(shipping, source, name.text);
    close(source);
    return result;
}

static int take_stock(const struct fl_shipping *shipping, struct holdings *holdings)
{
    DIR *listing = fl_list_folder(shipping->from);
    *holdings = (struct holdings){ 0 };
    if (!listing)
        return -errno;
    for (struct fl_file_id id; fl_next_stream_file(listing, &id);) {
        if (strcmp(id.stream, shipping->stream) != 0)
            continue;
        if (id.kind == FL_FILE_ARCHIVE && id.index > holdings->archive)
            holdings->archive = id.index;
        if (id.kind == FL_FILE_SEGMENT && id.index > holdings->newest)
            holdings->newest = id.index;
        if (id.kind == FL_FILE_SEGMENT && (!holdings->oldest || id.index < holdings->oldest))
            holdings->oldest = id.index;
    }
    closedir(listing);
    return 0;
}

/* By name, since a listing of the shared folder costs as much as the job has hosts. */
static int ship_archive(struct fl_shipping *shipping, uint32_t archive)
{
    int result = ship_file(shipping, FL_FILE_ARCHIVE, archive);
    if (result)
        return result;
    for (uint32_t index = shipping->archived; index < archive; index++) {
        unlinkat(shipping->to, name_of(shipping, FL_FILE_SEGMENT, index + 1).text, 0);
        if (index && (index == shipping->archived || !shipping->archived))
            unlinkat(shipping->to, name_of(shipping, FL_FILE_ARCHIVE, index).text, 0);
    }
    shipping->archived = archive;
    return 0;
}

static int ship_folded(struct fl_shipping *shipping, struct holdings *holdings)
{
    int result = take_stock(shipping, holdings);
    if (!result && holdings->archive > shipping->archived)
        result = ship_archive(shipping, holdings->archive);
    int64_t next = fl_max(fl_max(shipping->closed, shipping->archived) + 1, holdings->oldest);
    for (; !result && next <= holdings->newest; next++) {
        result = ship_file(shipping, FL_FILE_SEGMENT, (uint32_t)next);
        if (!result && next < holdings->newest)
            shipping->closed = (uint32_t)next;
    }
    return result;
}

/* The writer may be overwriting it. Leaves `tail` empty if there is none. */
static int read_tail(const struct fl_shipping *shipping, struct fl_buffer *tail)
{
    struct fl_file_name name = name_of(shipping, FL_FILE_TAIL, 0);
    struct fl_buffer before = { 0 };
    int result = 0;
    bool steady = false;
    for (int attempt = 0; attempt < ATTEMPTS && !steady && !result; attempt++) {
        fl_buffer_free(&before);
        before = *tail;
        *tail = (struct fl_buffer){ 0 };
        result = fl_read_file(shipping->from, name.text, tail, MOST_TAIL);
        steady = attempt && tail->len == before.len &&
                 memcmp(fl_buffer_text(tail), fl_buffer_text(&before), tail->len) == 0;
    }
    fl_buffer_free(&before);
    return result == -ENOENT ? 0 : result;
}

/* The HEAD alone says who records, and how far the segments had got. */
static void keep_only_head(struct fl_buffer *tail)
{
    struct fl_block head;
    if (tail->len < FL_MIN_TAIL_SIZE || !fl_block_parse(tail->data, &head) ||
        head.stored_size > FL_MIN_TAIL_SIZE - FL_BLOCK_HEADER_SIZE)
        return;
    size_t size = FL_BLOCK_HEADER_SIZE + head.stored_size;
    memset(tail->data + size, 0, FL_MIN_TAIL_SIZE - size);
    tail->len = FL_MIN_TAIL_SIZE;
}

static int ship_tail(const struct fl_shipping *shipping, const struct fl_buffer *tail, bool last)
{
    int fd = begin_draft(shipping);
    if (fd < 0)
        return fd;
    int result = fl_write_all(fd, tail->data, tail->len);
    /* Another host takes a fresh tail for a sign of life. */
    if (!result && last)
        futimens(fd, (struct timespec[]){ { .tv_nsec = UTIME_OMIT },
                                          { .tv_sec = time(NULL) - LONG_AGO_S } });
    return publish(shipping, fd, result, name_of(shipping, FL_FILE_TAIL, 0).text, last);
}

/* The tail is read first and shipped last, so the copy has all the segments that it tells of. */
int fl_ship(struct fl_shipping *shipping, enum fl_shipment shipment)
{
    bool last = shipment == FL_SHIP_LAST;
    struct fl_buffer tail = { 0 };
    struct holdings holdings = { 0 };
    int result = read_tail(shipping, &tail);
    for (int attempt = 0; !result && attempt < ATTEMPTS; attempt++) {
        result = ship_folded(shipping, &holdings);
        if (result != -EAGAIN)
            break;
        result = attempt + 1 < ATTEMPTS ? 0 : result;
    }
    if (shipment == FL_SHIP_FOLDED && holdings.newest)
        keep_only_head(&tail);
    if (!result && tail.len)
        result = ship_tail(shipping, &tail, last);
    else if (!result && last && holdings.newest)
        unlinkat(shipping->to, name_of(shipping, FL_FILE_TAIL, 0).text, 0);
    if (!result && last) {
        unlinkat(shipping->to, draft_name(shipping).text, 0);
        fl_unshipped_clear(shipping->to, shipping->stream);
        fsync(shipping->to); /* not every filesystem can */
    }
    fl_buffer_free(&tail);
    return result;
}
