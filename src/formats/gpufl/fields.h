/* The members of gpufl's events and the columns of its batches, under all their spellings. A row of
 * a batch thus reads like the event that it replaced. */
#ifndef FL_GPUFL_FIELDS_H
#define FL_GPUFL_FIELDS_H
#include "parsing/value.h"

enum fl_gpufl_key {
    GPUFL_OTHER,
    GPUFL_TYPE,
    GPUFL_SESSION,
    GPUFL_PID,
    GPUFL_THREAD, /* only in floodline.viz's table */
    GPUFL_APP,
    GPUFL_NAME,
    GPUFL_TAG,
    GPUFL_TIME,
    GPUFL_BEGIN,
    GPUFL_END,
    GPUFL_DURATION,
    GPUFL_BASE_TIME,
    GPUFL_OFFSET,
    GPUFL_COLUMNS,
    GPUFL_ROWS,
    GPUFL_HOSTNAME,
    GPUFL_HOST,
    GPUFL_DEVICES,
    GPUFL_ID,
    GPUFL_DEVICE,
    GPUFL_UUID,
    GPUFL_CPU,
    GPUFL_CPU_X100,
    GPUFL_RAM_USED,
    GPUFL_RAM_TOTAL,
    GPUFL_USED,
    GPUFL_FREE,
    GPUFL_TOTAL,
    GPUFL_BUSY,
    GPUFL_MEMORY_BUSY,
    GPUFL_TEMPERATURE,
    GPUFL_POWER,
    GPUFL_CORE_CLOCK,
    GPUFL_GRAPHICS_CLOCK,
    GPUFL_MEMORY_CLOCK,
    GPUFL_POWER_CAPPED,
    GPUFL_OVERHEATED,
    GPUFL_RECEIVED,
    GPUFL_SENT,
    GPUFL_TRAFFIC,
    GPUFL_FAN,
    GPUFL_MEMORY_TEMPERATURE,
    GPUFL_JUNCTION_TEMPERATURE,
    GPUFL_VOLTAGE,
    GPUFL_ENERGY,
    GPUFL_CORRECTED,
    GPUFL_UNCORRECTED,
    GPUFL_PATH,
    GPUFL_DEPTH,
    GPUFL_INSTANCE,
    GPUFL_NAME_ID,
    GPUFL_EDGE,
    GPUFL_FIRST_BEGIN,
    GPUFL_REPEAT,
    GPUFL_WARMUP,
    GPUFL_DOMAIN,
    GPUFL_STREAM,
    GPUFL_CORRELATION,
    GPUFL_LAUNCHED,
    GPUFL_GRID,
    GPUFL_BLOCK,
    GPUFL_REGISTERS,
    GPUFL_STATIC_SHARED,
    GPUFL_DYNAMIC_SHARED,
    GPUFL_OCCUPANCY,
    GPUFL_ACTIVE_BLOCKS,
    GPUFL_LIMITER,
    GPUFL_BYTES,
    GPUFL_ADDRESS,
    GPUFL_COPY_KIND,
    GPUFL_FROM,
    GPUFL_TO,
    GPUFL_OPERATION,
    GPUFL_MEMORY_KIND,
    GPUFL_FUNCTION,
    GPUFL_FUNCTION_ID,
    GPUFL_FILE,
    GPUFL_FILE_ID,
    GPUFL_LINE,
    GPUFL_METRIC,
    GPUFL_METRIC_ID,
    GPUFL_VALUE,
    GPUFL_STALL,
    GPUFL_STALL_NUMBER,
    GPUFL_SAMPLES,
    GPUFL_KEYS
};

struct fl_gpufl_fields {
    const struct fl_json_value *at[GPUFL_KEYS]; /* NULL if absent */
};

/* A hash table of the spellings. */
struct fl_gpufl_keys {
    struct fl_gpufl_spelling {
        const char *text;
        uint64_t head, tail;
        uint32_t len;
        enum fl_gpufl_key key;
    } slots[1024];
};
void fl_gpufl_keys_init(struct fl_gpufl_keys *keys);
enum fl_gpufl_key fl_gpufl_key(const struct fl_gpufl_keys *keys, const char *text, size_t len);
const char *fl_gpufl_spelling(enum fl_gpufl_key key);

/* Anything but an object has none. */
void fl_gpufl_find_fields(const struct fl_gpufl_keys *keys, const struct fl_json_value *object,
                          struct fl_gpufl_fields *fields);
#endif
