#include "formats/gpufl/log.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "inputs/bulk.h"

/* Times further apart than this are on different clocks. */
#define LONGEST_SESSION (FL_SECOND * 86400 * 366)
#define LATEST_TIME (INT64_MAX / 2)

void *fl_gpufl_value(struct fl_gpufl_log *log, struct fl_gpufl_map *map, const void *key,
                     size_t key_size, size_t size)
{
    size_t known = map->keys.count;
    bool room = known < map->capacity || fl_reserve(&map->values, &map->capacity, known + 1, size);
    uint32_t id = fl_dictionary_id(&map->keys, key, key_size, room);
    if (id == FL_NO_ID) {
        log->failed = true;
        return NULL;
    }
    char *value = map->values + id * size;
    return id == known ? memset(value, 0, size) : value;
}

void *fl_gpufl_find(struct fl_gpufl_map *map, const void *key, size_t key_size, size_t size)
{
    uint32_t id = fl_dictionary_id(&map->keys, key, key_size, false);
    return id == FL_NO_ID ? NULL : map->values + id * size;
}

void fl_gpufl_map_free(struct fl_gpufl_map *map)
{
    fl_dictionary_free(&map->keys);
    free(map->values);
}

void *fl_gpufl_add(struct fl_gpufl_log *log, enum fl_gpufl_list_kind kind, size_t size,
                   int64_t time, bool may_have_twins)
{
    struct fl_gpufl_list *list = &log->lists[kind];
    if (list->count == list->capacity &&
        !fl_reserve_bulk(&list->items, &list->capacity, list->count + 1, size)) {
        log->failed = true;
        return NULL;
    }
    list->size = size;
    struct fl_gpufl_item *item = memset(list->items + list->count * size, 0, size);
    *item = (struct fl_gpufl_item){ .time = time,
                                    .order = (uint32_t)list->count++,
                                    .part = may_have_twins ? log->part : 0,
                                    .session = log->session };
    return item;
}

static struct fl_gpufl_item *item_at(const struct fl_gpufl_list *list, size_t index)
{
    return (struct fl_gpufl_item *)(list->items + index * list->size);
}

static int by_content(const struct fl_gpufl_item *a, const struct fl_gpufl_item *b, size_t size)
{
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    size_t start = offsetof(struct fl_gpufl_item, session);
    return memcmp((const char *)a + start, (const char *)b + start, size - start);
}

static int by_content_and_order(const void *left, const void *right, void *list)
{
    const struct fl_gpufl_item *a = left, *b = right;
    int order = by_content(a, b, ((const struct fl_gpufl_list *)list)->size);
    return order ? order : (a->order > b->order) - (a->order < b->order);
}

static void keep(struct fl_gpufl_list *list, size_t index, size_t *kept)
{
    if (index != *kept)
        memcpy(item_at(list, *kept), item_at(list, index), list->size);
    ++*kept;
}

/* Of equal items, as many stay as any one part has. */
static void drop_copies(struct fl_gpufl_list *list)
{
    size_t kept = 0, of_all = 0, of_part = 0;
    uint32_t part = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct fl_gpufl_item *item = item_at(list, i);
        if (!kept || by_content(item_at(list, kept - 1), item, list->size))
            of_all = of_part = 0;
        of_part = item->part && item->part == part ? of_part + 1 : 1;
        part = item->part;
        if (of_part > of_all) {
            of_all++;
            keep(list, i, &kept);
        }
    }
    list->count = kept;
}

void fl_gpufl_settle(struct fl_gpufl_log *log, struct fl_gpufl_list *list)
{
    size_t kept = 0;
    bool sorted = true;
    for (size_t i = 0; i < list->count; i++) {
        const struct fl_gpufl_item *item = item_at(list, i);
        if (!log->sessions[item->session].process)
            continue;
        sorted &= !kept || by_content(item_at(list, kept - 1), item, list->size) <= 0;
        keep(list, i, &kept);
    }
    list->count = kept;
    if (!sorted)
        qsort_r(list->items, list->count, list->size, by_content_and_order, list);
    drop_copies(list);
}

void fl_gpufl_log_free(struct fl_gpufl_log *log)
{
    for (size_t i = 0; i < GPUFL_LISTS; i++)
        free(log->lists[i].items);
    struct fl_gpufl_map *maps[] = { &log->session_ids, &log->sessions_by_pid, &log->gpus,
                                    &log->devices,     &log->unkept,          &log->texts,
                                    &log->entries,     &log->working_gpus,    &log->threads };
    for (size_t i = 0; i < FL_COUNT(maps); i++)
        fl_gpufl_map_free(maps[i]);
    fl_gpufl_curve_free(&log->gpu_memory);
    free(log->sessions);
    fl_buffer_free(&log->scratch);
}

int64_t fl_gpufl_odd_count(struct fl_gpufl_log *log, const struct fl_json_value *value,
                           enum fl_gpufl_key key)
{
    const char *text = fl_json_as_text(value), *name = value->key;
    double real = fl_json_as_real(value);
    name = name ? name : fl_gpufl_spelling(key);
    if (value->type == FL_JSON_NULL || (value->type == FL_JSON_REAL && !isfinite(real)) ||
        (text && !*text))
        return FL_UNKNOWN;
    if (value->type == FL_JSON_FLAG)
        return value->integer;
    int64_t exact = fl_json_as_integer(value);
    if (exact >= 0)
        return exact;
    if (real >= 0 && real < 0x1p63) {
        if (real >= 0x1p53)
            fl_import_doubt(log->import, log->path, log->line,
                            "%s was rounded when it was saved as a real number", name);
        return llround(real);
    }
    fl_import_doubt(log->import, log->path, log->line, "%s is %s, and is taken as unknown", name,
                    isnan(real) ? "not a number" : "out of range");
    return FL_UNKNOWN;
}

void fl_gpufl_refuse(struct fl_gpufl_log *log, const char *fault, enum fl_gpufl_key key)
{
    fl_import_skip(log->import, log->path, log->line, "%.40s %s %s", log->type, fault,
                   fl_gpufl_spelling(key));
}

bool fl_gpufl_is_time(const struct fl_gpufl_log *log, int64_t time)
{
    int64_t start = log->sessions[log->session].start;
    return time >= 0 && time < LATEST_TIME &&
           (start == FL_UNKNOWN || llabs(time - start) < LONGEST_SESSION);
}

static int64_t pass_time(struct fl_gpufl_log *log, int64_t time, enum fl_gpufl_key key)
{
    if (!fl_gpufl_is_time(log, time)) {
        fl_gpufl_refuse(log, time == FL_UNKNOWN ? "has no" : "is far from the rest by its", key);
        return FL_UNKNOWN;
    }
    struct fl_gpufl_session *session = &log->sessions[log->session];
    session->first = fl_min(fl_or(session->first, time), time);
    session->last = fl_max(session->last, time);
    return time;
}

int64_t fl_gpufl_time(struct fl_gpufl_log *log, const struct fl_gpufl_event *event,
                      enum fl_gpufl_key key)
{
    if (event->row_time != FL_UNKNOWN)
        return pass_time(log, event->row_time, GPUFL_OFFSET);
    return pass_time(log, fl_gpufl_count(log, &event->fields, key), key);
}

int64_t fl_gpufl_end(struct fl_gpufl_log *log, const struct fl_gpufl_event *event, int64_t begin)
{
    bool given = event->fields.at[GPUFL_END] ||
                 (!event->fields.at[GPUFL_DURATION] && event->row_time == FL_UNKNOWN);
    enum fl_gpufl_key key = given ? GPUFL_END : GPUFL_DURATION;
    int64_t end = fl_gpufl_count(log, &event->fields, key);
    if (end != FL_UNKNOWN && !given)
        end = begin + fl_min(end, LATEST_TIME);
    if (end != FL_UNKNOWN && end < begin) {
        fl_gpufl_refuse(log, "ends before it begins, by its", key);
        return FL_UNKNOWN;
    }
    return pass_time(log, end, key);
}
