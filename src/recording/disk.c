#include "recording/disk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "recording/names.h"

enum {
    END_SIZE_MAX = FL_BLOCK_HEADER_SIZE + 16
};

void fl_disk_init(struct fl_disk *disk, int folder, const struct fl_head *head, int64_t max_size,
                  _Atomic int64_t *progress)
{
    *disk = (struct fl_disk){ .folder = folder, .head = *head, .tail.fd = -1, .segment.fd = -1 };
    fl_quota_init(&disk->quota, folder, head, max_size, progress);
}

void fl_disk_free(struct fl_disk *disk)
{
    fl_quota_free(&disk->quota);
    fl_close(&disk->tail.fd);
    fl_close(&disk->segment.fd);
    fl_buffer_free(&disk->sealer.bytes);
    fl_codec_free(&disk->codec);
}

static void begin(struct fl_disk *disk, uint32_t sequence, uint32_t batch, bool compress)
{
    fl_buffer_clear(&disk->sealer.bytes);
    disk->sealer.sequence = sequence;
    disk->sealer.batch = batch;
    disk->sealer.codec = compress ? &disk->codec : NULL;
}

static void seal_head(struct fl_disk *disk, uint32_t index)
{
    disk->head.index = index;
    disk->head.blocks_before = disk->segment.blocks;
    fl_seal_head(&disk->sealer, &disk->head);
}

static int append(struct fl_disk *disk, struct fl_open_file *file)
{
    int result = fl_sealer_write(&disk->sealer, file->fd, file->size);
    if (!result) {
        file->size += (int64_t)disk->sealer.bytes.len;
        file->blocks = disk->sealer.sequence;
    }
    return result;
}

/* Starts sealing for the tail. It is never truncated, so that it keeps its space on a full disk;
 * on a failing disk that space is all there is, and compression makes it last. */
static int begin_tail(struct fl_disk *disk, uint32_t batch)
{
    struct fl_open_file *tail = &disk->tail;
    if (tail->fd < 0)
        tail->fd = openat(disk->folder, fl_file_name(disk->head.stream, FL_FILE_TAIL, 0).text,
                          O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (tail->fd < 0)
        return -errno;
    if (batch != disk->tail_batch)
        *tail = (struct fl_open_file){ .fd = tail->fd };
    disk->tail_batch = batch;
    begin(disk, tail->blocks, batch, disk->failing);
    if (!tail->blocks)
        seal_head(disk, disk->index);
    return 0;
}

int fl_disk_commit(struct fl_disk *disk, uint32_t batch, const struct fl_buffer *drafts)
{
    int result = begin_tail(disk, batch);
    if (result)
        return result;
    fl_seal_drafts(&disk->sealer, drafts);
    return append(disk, &disk->tail);
}

static int append_to_segment(struct fl_disk *disk)
{
    struct fl_open_file *segment = &disk->segment;
    struct stat status;
    int result = fstat(segment->fd, &status) ? -errno : 0;
    if (!result)
        result = status.st_nlink ? append(disk, segment) : -ENOENT;
    /* Torn bytes that cannot be removed must at least be the last of their file. */
    if (result && ftruncate(segment->fd, segment->size))
        fl_close(&segment->fd);
    return result;
}

/* In a write of its own, so that it never costs a fold its room. Returns the bytes that it took. */
static int64_t summarise(struct fl_disk *disk, bool last)
{
    struct fl_open_file *segment = &disk->segment;
    int64_t size = segment->size;
    begin(disk, segment->blocks, disk->sealer.batch, true);
    if (!fl_chapter_close(&disk->chapter, segment->fd, size, 0, last, &disk->sealer))
        return 0;
    if (disk->sealer.bytes.len &&
        fl_quota_admit(&disk->quota, size + (int64_t)disk->sealer.bytes.len))
        append_to_segment(disk);
    disk->chapter = fl_chapter_from(segment->size);
    return segment->size - size;
}

void fl_disk_end_segment(struct fl_disk *disk, uint64_t lost)
{
    if (disk->segment.fd >= 0 && !disk->failing)
        summarise(disk, true);
    if (disk->segment.fd < 0)
        return;
    begin(disk, disk->segment.blocks, disk->sealer.batch, false);
    fl_seal_end(&disk->sealer, (struct fl_end){ .continues = true, .lost = lost });
    append_to_segment(disk); /* if this fails, the next head says where the segment ends */
    fl_close(&disk->segment.fd);
}

static int start_segment(struct fl_disk *disk)
{
    struct fl_file_name name = fl_file_name(disk->head.stream, FL_FILE_SEGMENT, disk->index + 1);
    struct fl_open_file file = {
        .fd = openat(disk->folder, name.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
    };
    if (file.fd < 0)
        return -errno;
    int result = append(disk, &file);
    if (result) {
        close(file.fd);
        unlinkat(disk->folder, name.text, 0);
        return result;
    }
    disk->segment = file;
    disk->chapter = fl_chapter_from(file.size); /* what a segment opens with is always read */
    disk->index++;
    return 0;
}

static int fold(struct fl_disk *disk, uint32_t batch, const struct fl_buffer *drafts,
                const struct fl_end *end)
{
    struct fl_open_file *segment = &disk->segment;
    bool fresh = segment->fd < 0;
    if (fresh && segment->size) {
        if (!fl_quota_add_segment(&disk->quota, segment->size))
            return -ENOMEM;
        segment->size = 0;
    }
    begin(disk, fresh ? 0 : segment->blocks, batch, true);
    if (fresh)
        seal_head(disk, disk->index + 1);
    fl_seal_drafts(&disk->sealer, drafts);
    if (end)
        fl_seal_end(&disk->sealer, *end);
    if (!fl_quota_admit(&disk->quota, segment->size + (int64_t)disk->sealer.bytes.len))
        return FL_OVER_QUOTA;
    return fresh ? start_segment(disk) : append_to_segment(disk);
}

int fl_disk_fold(struct fl_disk *disk, uint32_t batch, const struct fl_buffer *drafts)
{
    int result = fold(disk, batch, drafts, NULL);
    disk->failing = result != 0;
    disk->folded = (int64_t)disk->sealer.bytes.len;
    if (!result && disk->segment.size > disk->chapter.begin) {
        fl_chapter_grow(&disk->chapter, drafts);
        disk->folded += summarise(disk, false);
    }
    return result;
}

/* Puts the blocks that fit, in their order of importance, into the space that the tail holds. */
static void rescue(struct fl_disk *disk, uint32_t batch, const struct fl_buffer *drafts,
                   uint64_t lost)
{
    struct fl_sealer *sealer = &disk->sealer;
    struct stat status;
    disk->failing = true;
    if (begin_tail(disk, batch) || fstat(disk->tail.fd, &status))
        return;
    struct fl_cursor in = fl_cursor_over(drafts);
    struct fl_block block;
    const char *payload;
    while (fl_draft_next(&in, &block, &payload)) {
        size_t len = sealer->bytes.len;
        fl_seal(sealer, block, payload);
        if (sealer->bytes.len > len && (int64_t)sealer->bytes.len + END_SIZE_MAX > status.st_size) {
            sealer->bytes.len = len;
            sealer->sequence--;
            lost += block.events ? block.events : 1;
        }
    }
    fl_seal_end(sealer, (struct fl_end){ .lost = lost });
    append(disk, &disk->tail);
}

int fl_disk_finish(struct fl_disk *disk, uint32_t batch, const struct fl_buffer *drafts,
                   uint64_t lost)
{
    int result = fold(disk, batch, drafts, &(struct fl_end){ .lost = lost });
    /* A network filesystem reports a failed write as late as this. */
    if (!result && close(disk->segment.fd) && errno != EINTR) {
        disk->segment.fd = -1;
        return -errno;
    }
    if (result) {
        rescue(disk, batch + 1, drafts, lost); /* a new number outdates what the tail held */
        return result;
    }
    disk->segment.fd = -1;
    fl_close(&disk->tail.fd);
    unlinkat(disk->folder, fl_file_name(disk->head.stream, FL_FILE_TAIL, 0).text, 0);
    return 0;
}

void fl_disk_abandon(struct fl_disk *disk, uint64_t lost)
{
    if (disk->tail.fd < 0 || begin_tail(disk, disk->tail_batch))
        return;
    fl_seal_end(&disk->sealer, (struct fl_end){ .lost = lost });
    append(disk, &disk->tail);
}
