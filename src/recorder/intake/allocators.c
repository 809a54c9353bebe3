#include "recorder/intake/allocators.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "recorder/gpus/devices.h"
#include "recorder/health.h"
#include "recorder/intake/device_sites.h"

#define MOST_WAITING_ROWS 128
/* One OOM a second gets a mark, after the first 200. */
#define OOM_COST FL_SECOND
#define OOM_BURST (200 * OOM_COST)
/* For the blocks of an OOM to follow it, or another OOM to take its place. */
#define OOM_PATIENCE (10 * FL_SECOND)
#define CLEANUP_COST FL_SECOND

struct oom {
    int64_t time, largest_free, private_bytes;
    bool is_allowed;
    struct {
        int64_t bytes, count;
        char tensor[80];
    } blocks[FL_OOM_BLOCKS];
    size_t block_count, size;
    union {
        struct fl_allocator_report head;
        char bytes[FL_MAX_NOTE + 1];
    };
};

struct allocator {
    struct fl_guest *guest;
    uint32_t track;
    /* In order of time: threads' rings are drained in turn. */
    struct row {
        int64_t time, values[FL_ALLOCATOR_COLUMNS];
    } * rows;
    size_t row_count, row_capacity;
    int64_t written_until;
    struct fl_allocator_state latest;
    char uuid[64];
    struct oom *oom; /* that has no mark yet, or NULL */
    int64_t skipped, last_oom, last_oom_time;
    struct fl_allowance cleanups;
    struct fl_device_sites sites;
};

struct fl_allocators {
    struct allocator *items[FL_MAX_ALLOCATORS];
    struct fl_health health;
    struct fl_allowance ooms;
};

static struct fl_session *session_of(const struct allocator *allocator)
{
    return allocator->guest->lodging->session;
}

static int64_t amount(int64_t number)
{
    return number >= 0 && number <= FL_MOST_DEVICE_BYTES ? number : FL_UNKNOWN;
}

static void write_rows(struct allocator *allocator, size_t count)
{
    if (!count)
        return;
    for (const struct row *row = allocator->rows; row < allocator->rows + count; row++)
        fl_writer_row(session_of(allocator)->writer, allocator->track, &fl_allocator_layout,
                      allocator->written_until = row->time, row->values);
    allocator->row_count -= count;
    memmove(allocator->rows, allocator->rows + count, allocator->row_count * sizeof(struct row));
}

/* Returns the time that it was given. */
static int64_t add_row(struct allocator *allocator, int64_t time, const int64_t *numbers)
{
    if (allocator->row_count == MOST_WAITING_ROWS)
        write_rows(allocator, MOST_WAITING_ROWS / 2);
    time = fl_max(time, allocator->written_until + 1);
    if (!FL_RESERVE(allocator->rows, allocator->row_capacity, allocator->row_count + 1))
        return time;
    struct row *row = &allocator->rows[allocator->row_count++];
    for (; row > allocator->rows && row[-1].time > time; row--)
        *row = row[-1];
    row->time = time;
    for (size_t i = 0; i < FL_ALLOCATOR_COLUMNS; i++)
        row->values[i] = amount(numbers[i]);
    bool whole = row->values[FL_ALLOCATOR_ALLOCATED] != FL_UNKNOWN &&
                 row->values[FL_ALLOCATOR_RESERVED] != FL_UNKNOWN;
    if (whole)
        allocator->latest = (struct fl_allocator_state){
            row->values[FL_ALLOCATOR_RESERVED],
            fl_max(row->values[FL_ALLOCATOR_RESERVED] - row->values[FL_ALLOCATOR_ALLOCATED], 0),
            fl_or(row->values[FL_ALLOCATOR_INACTIVE], 0)
        };
    fl_health_report(&allocator->guest->allocators->health, session_of(allocator),
                     whole ? FL_HEALTHY : FL_DEGRADED,
                     whole ? NULL : "PyTorch's allocator leaves out some of its figures");
    return time;
}

static void write_oom(struct allocator *allocator)
{
    struct fl_guest *guest = allocator->guest;
    struct fl_session *session = session_of(allocator);
    struct oom *oom = allocator->oom;
    const int64_t *numbers = oom->head.numbers;
    struct fl_sample sample = {
        .time = oom->time,
        .tid = amount(numbers[FL_OOM_TID]) > 0 ? numbers[FL_OOM_TID] : guest->member->process.pid,
        .state = FL_STATE_RUNNING,
        .reason = FL_SAMPLE_GPU_OOM,
    };
    fl_writer_sample(session->writer, guest->member->track, &sample,
                     fl_reported_stack(session, &(struct fl_report){ 0, oom->bytes, oom->size }));
    fl_writer_mark(
        session->writer, allocator->track, oom->time, "gpu_oom",
        FL_ATTRS(FL_NUMBER("tid", sample.tid),
                 FL_TEXT("scope", fl_guest_scope_name(guest, (uint32_t)numbers[FL_OOM_SCOPE])),
                 FL_NUMBER("requested", fl_max(numbers[FL_OOM_REQUESTED], 0)),
                 FL_NUMBER("device_free", amount(numbers[FL_OOM_DEVICE_FREE])),
                 FL_NUMBER("limit", amount(numbers[FL_OOM_LIMIT])),
                 FL_NUMBER("largest_free", oom->largest_free),
                 FL_NUMBER("private", oom->private_bytes),
                 FL_NUMBER("skipped", allocator->skipped)));
    for (size_t i = 0; i < oom->block_count; i++)
        fl_writer_mark(
            session->writer, allocator->track, oom->time, "gpu_blocks",
            FL_ATTRS(FL_NUMBER("bytes", oom->blocks[i].bytes),
                     FL_NUMBER("count", oom->blocks[i].count),
                     FL_TEXT("tensor", *oom->blocks[i].tensor ? oom->blocks[i].tensor : NULL)));
    session->urgent |= oom->is_allowed;
    session->ominous |= oom->is_allowed;
    allocator->skipped = 0;
    free(oom);
    allocator->oom = NULL;
}

static void take_oom(struct allocator *allocator, const struct fl_report *report)
{
    const struct fl_allocator_report *head = (const void *)report->bytes;
    int64_t time = add_row(allocator, report->time, head->numbers);
    bool is_late = head->numbers[FL_OOM_SERIAL] < allocator->last_oom;
    if (allocator->oom && allocator->oom->is_allowed && !is_late)
        write_oom(allocator);
    allocator->skipped += allocator->oom || is_late;
    if (is_late || (!allocator->oom && !(allocator->oom = malloc(sizeof *allocator->oom))))
        return;
    struct oom *oom = allocator->oom;
    oom->time = allocator->last_oom_time = time;
    oom->largest_free = oom->private_bytes = FL_UNKNOWN;
    oom->is_allowed =
        fl_allowance_take(&allocator->guest->allocators->ooms, time, OOM_COST, OOM_BURST);
    if (oom->is_allowed)
        fl_devices_refresh(session_of(allocator));
    oom->block_count = 0;
    oom->size = report->size;
    memcpy(oom->bytes, report->bytes, report->size + 1);
    allocator->last_oom = head->numbers[FL_OOM_SERIAL];
}

/* The first texts of a report that has no frames. Those that it lacks are "". */
static void split_texts(const struct fl_report *report, const char **texts, size_t count)
{
    size_t at = sizeof(struct fl_allocator_report);
    for (size_t i = 0; i < count; i++) {
        texts[i] = at < report->size ? report->bytes + at : "";
        at += strlen(texts[i]) + 1;
    }
}

static void annotate(const struct allocator *allocator, const char *key, const char *text)
{
    if (*text)
        fl_writer_annotate(session_of(allocator)->writer, allocator->track,
                           FL_ATTRS(FL_TEXT(key, fl_guest_masked(allocator->guest, text))));
}

static void take_identity(struct allocator *allocator, const struct fl_report *report,
                          int64_t total)
{
    static const char *const keys[] = { "platform", "backend", "settings", "uuid", "name", "pci" };
    const char *texts[FL_COUNT(keys)];
    split_texts(report, texts, FL_COUNT(texts));
    for (size_t i = 0; i < FL_COUNT(keys); i++)
        annotate(allocator, keys[i], texts[i]);
    snprintf(allocator->uuid, sizeof allocator->uuid, "%s", texts[3]);
    fl_writer_annotate(session_of(allocator)->writer, allocator->track,
                       FL_ATTRS(FL_NUMBER("total", amount(total))));
}

static void add_to_oom(struct allocator *allocator, const struct fl_report *report)
{
    const struct fl_allocator_report *head = (const void *)report->bytes;
    struct oom *oom = allocator->oom;
    const char *text;
    split_texts(report, &text, 1);
    if (!oom || head->numbers[0] != allocator->last_oom)
        return;
    if (head->kind == FL_ALLOCATOR_REPORT_CACHE) {
        oom->largest_free = amount(head->numbers[1]);
        oom->private_bytes = amount(head->numbers[2]);
        annotate(allocator, "settings", text);
        if (oom->is_allowed)
            write_oom(allocator);
    } else if (oom->block_count < FL_OOM_BLOCKS) {
        oom->blocks[oom->block_count].bytes = amount(head->numbers[1]);
        oom->blocks[oom->block_count].count = amount(head->numbers[2]);
        snprintf(oom->blocks[oom->block_count++].tensor, sizeof oom->blocks->tensor, "%s",
                 fl_guest_masked(allocator->guest, text));
    }
}

static void take_census(struct allocator *allocator, int64_t time, const int64_t *numbers)
{
    struct fl_writer *writer = session_of(allocator)->writer;
    bool had_sites = allocator->sites.written;
    if (numbers[2] && numbers[2] == allocator->last_oom)
        time = allocator->last_oom_time;
    if (fl_device_sites_write(&allocator->sites, writer, allocator->track, time, numbers[0],
                              numbers[1]) &&
        !had_sites)
        fl_writer_annotate(writer, allocator->track, FL_ATTRS(FL_NUMBER("history", 1)));
}

static bool take_cleanup(struct allocator *allocator, int64_t time, const int64_t *numbers)
{
    if (!fl_allowance_take(&allocator->cleanups, time, CLEANUP_COST, CLEANUP_COST))
        return false;
    fl_writer_mark(session_of(allocator)->writer, allocator->track, time, "cleanup",
                   FL_ATTRS(FL_TEXT("level", numbers[0] ? "critical" : "warning"),
                            FL_NUMBER("allocated", amount(numbers[1])),
                            FL_NUMBER("released", amount(numbers[2]))));
    return true;
}

static struct allocator *find_allocator(struct fl_guest *guest, unsigned ordinal)
{
    struct allocator **place = &guest->allocators->items[ordinal];
    if (*place || !(*place = calloc(1, sizeof **place)))
        return *place;
    guest->member->uses_gpu = true;
    (*place)->guest = guest;
    (*place)->track =
        fl_writer_track(guest->lodging->session->writer, "allocator", guest->member->track,
                        FL_ATTRS(FL_TEXT("framework", "torch"), FL_NUMBER("ordinal", ordinal)));
    return *place;
}

static bool take(struct allocator *allocator, const struct fl_report *report)
{
    const struct fl_allocator_report *head = (const void *)report->bytes;
    const int64_t *numbers = head->numbers;
    switch (head->kind) {
    case FL_ALLOCATOR_REPORT_ROW:
        add_row(allocator, report->time, numbers);
        return true;
    case FL_ALLOCATOR_REPORT_OOM:
        take_oom(allocator, report);
        return true;
    case FL_ALLOCATOR_REPORT_IDENTITY:
        take_identity(allocator, report, numbers[0]);
        return true;
    case FL_ALLOCATOR_REPORT_BLOCKS:
    case FL_ALLOCATOR_REPORT_CACHE:
        add_to_oom(allocator, report);
        return true;
    case FL_ALLOCATOR_REPORT_SITE:
        fl_device_sites_add(&allocator->sites, numbers[0],
                            fl_reported_stack(session_of(allocator), report),
                            (struct fl_holding){ .bytes = fl_or(amount(numbers[1]), 0),
                                                 .blocks = fl_or(amount(numbers[2]), 0) });
        return true;
    case FL_ALLOCATOR_REPORT_CENSUS:
        take_census(allocator, report->time, numbers);
        return true;
    default:
        return take_cleanup(allocator, report->time, numbers);
    }
}

bool fl_allocators_take(struct fl_guest *guest, const struct fl_report *report)
{
    const struct fl_allocator_report *head = (const void *)report->bytes;
    if (report->size < sizeof *head || head->kind > FL_ALLOCATOR_REPORT_CLEANUP ||
        head->ordinal >= FL_MAX_ALLOCATORS ||
        head->frame_count > (report->size - sizeof *head) / sizeof(struct fl_allocator_frame))
        return false;
    if (!guest->allocators) {
        if (!(guest->allocators = calloc(1, sizeof *guest->allocators)))
            return false;
        guest->allocators->health =
            (struct fl_health){ .source = "allocator", .track = guest->member->track };
    }
    if (head->kind == FL_ALLOCATOR_REPORT_FAILURE) {
        fl_health_report(&guest->allocators->health, guest->lodging->session, FL_UNHEALTHY,
                         "PyTorch's allocator gives no figures, as a custom one does not");
        return true;
    }
    struct allocator *allocator = find_allocator(guest, head->ordinal);
    return allocator && take(allocator, report);
}

struct fl_allocator_state fl_allocators_on(const struct fl_guest *guest, const char *uuid)
{
    for (size_t i = 0; guest && guest->allocators && *uuid && i < FL_MAX_ALLOCATORS; i++) {
        const struct allocator *allocator = guest->allocators->items[i];
        if (allocator && strcmp(allocator->uuid, uuid) == 0)
            return allocator->latest;
    }
    return (struct fl_allocator_state){ 0 };
}

void fl_allocators_flush(struct fl_guest *guest)
{
    for (size_t i = 0; guest->allocators && i < FL_MAX_ALLOCATORS; i++) {
        struct allocator *allocator = guest->allocators->items[i];
        if (!allocator)
            continue;
        write_rows(allocator, allocator->row_count);
        if (allocator->oom &&
            fl_session_now(session_of(allocator)) - allocator->oom->time > OOM_PATIENCE)
            write_oom(allocator);
    }
}

void fl_allocators_close(struct fl_guest *guest)
{
    if (!guest->allocators)
        return;
    for (size_t i = 0; i < FL_MAX_ALLOCATORS; i++) {
        struct allocator *allocator = guest->allocators->items[i];
        if (!allocator)
            continue;
        write_rows(allocator, allocator->row_count);
        if (allocator->oom)
            write_oom(allocator);
        fl_writer_retire(session_of(allocator)->writer, allocator->track,
                         fl_guest_importance(guest, false));
        free(allocator->sites.items);
        free(allocator->rows);
        free(allocator);
    }
    fl_health_finish(&guest->allocators->health, guest->lodging->session);
    free(guest->allocators);
    guest->allocators = NULL;
}
