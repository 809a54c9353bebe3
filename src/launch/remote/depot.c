#include "launch/remote/depot.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "recording/names.h"

#define KEPT_BYTES (16 * FL_KIB) /* of a buffer, between parcels */
#define LATEST_ORIGIN (INT64_C(1) << 62)

enum {
    THREADS = 4,
    MAX_BLOCKS = 1 << 16
};

struct parcel {
    uint32_t batch;
    int64_t wall_origin;
    uint64_t lost;
    struct fl_buffer drafts;
};

static bool is_acceptable(const struct fl_block *block)
{
    bool timeless = block->first == FL_UNKNOWN && block->last == FL_UNKNOWN;
    return block->kind != FL_BLOCK_HEAD && block->kind != FL_BLOCK_END &&
           block->kind != FL_BLOCK_PACKED &&
           (timeless || (-FL_MAX_TIME <= block->first && block->first <= block->last &&
                         block->last <= FL_MAX_TIME));
}

static int parse(struct fl_delivery *delivery, struct parcel *parcel)
{
    struct fl_cursor in = fl_cursor_over(&delivery->bytes);
    delivery->kind = fl_get_at_most(&in, FL_PARCEL_LAST);
    parcel->batch = fl_get_at_most(&in, UINT32_MAX - 1);
    parcel->wall_origin = fl_get_signed(&in);
    parcel->lost = fl_get_unsigned(&in);
    for (size_t count = 0; in.left; count++) {
        struct fl_block block = fl_block_of(fl_get_at_most(&in, UINT8_MAX));
        block.events = fl_get_at_most(&in, UINT32_MAX);
        block.first = fl_get_signed(&in);
        block.last = fl_get_signed(&in);
        struct fl_cursor payload = fl_get_bytes(&in, fl_get_at_most(&in, FL_MAX_PAYLOAD));
        if (in.failed || !is_acceptable(&block) || count == MAX_BLOCKS)
            return -EBADMSG;
        size_t start = fl_draft_begin(&parcel->drafts);
        fl_buffer_append(&parcel->drafts, payload.at, payload.left);
        fl_draft_end(&parcel->drafts, start, block);
    }
    if (in.failed || parcel->wall_origin < 0 || parcel->wall_origin > LATEST_ORIGIN)
        return -EBADMSG;
    return parcel->drafts.failed ? -ENOMEM : 0;
}

/* Readers take a shorter tail for one that was cut. A failure shows again at the first commit. */
static void make_tail(struct fl_disk *disk)
{
    disk->tail.fd = openat(disk->folder, fl_file_name(disk->head.stream, FL_FILE_TAIL, 0).text,
                           O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (disk->tail.fd >= 0 && ftruncate(disk->tail.fd, FL_MIN_TAIL_SIZE))
        fl_close(&disk->tail.fd);
}

static int open_stream(struct fl_depot *depot, struct fl_delivery *delivery, int64_t wall_origin)
{
    if (!(delivery->disk = malloc(sizeof *delivery->disk)))
        return -ENOMEM;
    struct fl_head head = { .version = FL_FORMAT_VERSION, .wall_origin = wall_origin };
    snprintf(head.run, sizeof head.run, "%s", depot->folder->run_id);
    snprintf(head.stream, sizeof head.stream, "%s", delivery->stream);
    fl_identity_of_self(&head.recorder);
    int spool = depot->shipper ? fl_shipper_add(depot->shipper, delivery->stream, 0) : -1;
    if (spool >= 0)
        head.recorder.shipped_every_s =
            (uint32_t)((depot->shipped_every + FL_SECOND - 1) / FL_SECOND);
    fl_disk_init(delivery->disk, spool >= 0 ? spool : depot->folder->fd, &head, depot->max_size,
                 &depot->progress);
    if (spool < 0)
        make_tail(delivery->disk);
    return 0;
}

static int write_parcel(const struct fl_depot *depot, struct fl_disk *disk,
                        enum fl_parcel_kind kind, const struct parcel *parcel)
{
    if (kind == FL_PARCEL_COMMIT) {
        int64_t held = parcel->batch == disk->tail_batch ? disk->tail.size : 0;
        return held + (int64_t)parcel->drafts.len > fl_quota_share(depot->max_size)
                   ? FL_OVER_QUOTA
                   : fl_disk_commit(disk, parcel->batch, &parcel->drafts);
    }
    if (kind == FL_PARCEL_LAST)
        return fl_disk_finish(disk, parcel->batch, &parcel->drafts, parcel->lost);
    if (kind == FL_PARCEL_OPENING)
        fl_disk_end_segment(disk, parcel->lost);
    return fl_disk_fold(disk, parcel->batch, &parcel->drafts);
}

static void shrink(struct fl_buffer *buffer)
{
    if (buffer->capacity > KEPT_BYTES)
        fl_buffer_free(buffer);
    fl_buffer_clear(buffer);
}

/* The compressor is the thread's: one for each node would take 300 KiB each. */
static void deliver(struct fl_depot *depot, struct fl_delivery *delivery, struct fl_codec *codec)
{
    struct parcel parcel = { 0 };
    delivery->result = parse(delivery, &parcel);
    shrink(&delivery->bytes);
    if (!delivery->result && !delivery->disk)
        delivery->result = open_stream(depot, delivery, parcel.wall_origin);
    if (!delivery->result) {
        struct fl_disk *disk = delivery->disk;
        disk->codec = *codec;
        delivery->lost = parcel.lost;
        delivery->result = write_parcel(depot, disk, delivery->kind, &parcel);
        delivery->stored = disk->folded;
        *codec = disk->codec;
        disk->codec = (struct fl_codec){ 0 };
        shrink(&disk->sealer.bytes);
    }
    fl_buffer_free(&parcel.drafts);
}

static void close_stream(struct fl_delivery *delivery)
{
    if (delivery->kind != FL_PARCEL_LAST || delivery->result == -EBADMSG)
        fl_disk_abandon(delivery->disk, delivery->lost);
    fl_disk_free(delivery->disk);
    free(delivery->disk);
    delivery->disk = NULL;
}

static bool pass(int pipe, void *delivery)
{
    return write(pipe, &delivery, sizeof delivery) == sizeof delivery;
}

static struct fl_delivery *take(int pipe)
{
    void *delivery;
    return read(pipe, &delivery, sizeof delivery) == sizeof delivery ? delivery : NULL;
}

static void *serve(void *argument)
{
    struct fl_depot *depot = argument;
    struct fl_codec codec = { 0 };
    for (struct fl_delivery *delivery; (delivery = take(depot->orders[0]));) {
        if (delivery->bytes.len)
            deliver(depot, delivery, &codec);
        else
            close_stream(delivery);
        pass(depot->receipts[1], delivery);
    }
    fl_codec_free(&codec);
    return NULL;
}

int fl_depot_open(struct fl_depot *depot, const struct fl_folder *folder,
                  const struct fl_spool_options *spool, int64_t max_size)
{
    *depot = (struct fl_depot){ .folder = folder,
                                .shipper = fl_shipper_create(spool, folder),
                                .max_size = max_size,
                                .shipped_every = spool->period };
    if (pipe2(depot->orders, O_CLOEXEC) || pipe2(depot->receipts, O_CLOEXEC) ||
        fcntl(depot->receipts[0], F_SETFL, O_NONBLOCK))
        return -errno;
    pthread_t thread;
    int result = fl_thread_start(&thread, serve, depot);
    for (int started = 1; !result && started < THREADS; started++)
        fl_thread_start(&thread, serve, depot); /* one is enough */
    return result;
}

void fl_depot_order(struct fl_depot *depot, struct fl_delivery *delivery)
{
    pass(depot->orders[1], delivery);
}

struct fl_delivery *fl_depot_collect(struct fl_depot *depot)
{
    return take(depot->receipts[0]);
}
