#include "formats/gpufl/fields.h"

#include <string.h>

#include "base/array.h"

static const char *const spellings[GPUFL_KEYS][3] = {
    [GPUFL_TYPE] = { "type" },
    [GPUFL_SESSION] = { "session_id" },
    [GPUFL_PID] = { "pid" },
    [GPUFL_THREAD] = { "tid" },
    [GPUFL_APP] = { "app" },
    [GPUFL_NAME] = { "name" },
    [GPUFL_TAG] = { "tag" },
    [GPUFL_TIME] = { "ts_ns" },
    [GPUFL_BEGIN] = { "start_ns", "ts_start_ns" },
    [GPUFL_END] = { "end_ns", "ts_end_ns" },
    [GPUFL_DURATION] = { "duration_ns" },
    [GPUFL_BASE_TIME] = { "base_time_ns" },
    [GPUFL_OFFSET] = { "dt_ns" },
    [GPUFL_COLUMNS] = { "columns" },
    [GPUFL_ROWS] = { "rows" },
    [GPUFL_HOSTNAME] = { "hostname" },
    [GPUFL_HOST] = { "host" },
    [GPUFL_DEVICES] = { "devices" },
    [GPUFL_ID] = { "id" },
    [GPUFL_DEVICE] = { "device_id" },
    [GPUFL_UUID] = { "uuid" },
    [GPUFL_CPU] = { "cpu_pct" },
    [GPUFL_CPU_X100] = { "cpu_pct_x100" },
    [GPUFL_RAM_USED] = { "ram_used_mib" },
    [GPUFL_RAM_TOTAL] = { "ram_total_mib" },
    [GPUFL_USED] = { "used_mib" },
    [GPUFL_FREE] = { "free_mib" },
    [GPUFL_TOTAL] = { "total_mib" },
    [GPUFL_BUSY] = { "util_gpu", "util_gpu_pct", "gpu_util" },
    [GPUFL_MEMORY_BUSY] = { "util_mem", "util_mem_pct", "mem_util" },
    [GPUFL_TEMPERATURE] = { "temp_c" },
    [GPUFL_POWER] = { "power_mw" },
    [GPUFL_CORE_CLOCK] = { "clk_sm", "clk_sm_mhz", "clock_sm" },
    [GPUFL_GRAPHICS_CLOCK] = { "clk_gfx", "clk_gfx_mhz" },
    [GPUFL_MEMORY_CLOCK] = { "clk_mem", "clk_mem_mhz", "clock_mem" },
    [GPUFL_POWER_CAPPED] = { "throttle_pwr" },
    [GPUFL_OVERHEATED] = { "throttle_therm" },
    [GPUFL_RECEIVED] = { "pcie_rx_bw", "pcie_rx_bw_bps" },
    [GPUFL_SENT] = { "pcie_tx_bw", "pcie_tx_bw_bps" },
    [GPUFL_TRAFFIC] = { "pcie_bw_bps" },
    [GPUFL_FAN] = { "fan_speed_pct" },
    [GPUFL_MEMORY_TEMPERATURE] = { "temp_mem_c" },
    [GPUFL_JUNCTION_TEMPERATURE] = { "temp_junction_c" },
    [GPUFL_VOLTAGE] = { "voltage_mv" },
    [GPUFL_ENERGY] = { "energy_uj" },
    [GPUFL_CORRECTED] = { "ecc_corrected" },
    [GPUFL_UNCORRECTED] = { "ecc_uncorrected" },
    [GPUFL_PATH] = { "user_scope" },
    [GPUFL_DEPTH] = { "scope_depth", "depth" },
    [GPUFL_INSTANCE] = { "scope_instance_id", "marker_id" },
    [GPUFL_NAME_ID] = { "name_id", "kernel_id" },
    [GPUFL_EDGE] = { "event_type" },
    [GPUFL_FIRST_BEGIN] = { "original_start_ns" },
    [GPUFL_REPEAT] = { "repeat" },
    [GPUFL_WARMUP] = { "warmup" },
    [GPUFL_DOMAIN] = { "domain" },
    [GPUFL_STREAM] = { "stream_id" },
    [GPUFL_CORRELATION] = { "corr_id" },
    [GPUFL_LAUNCHED] = { "api_start_ns" },
    [GPUFL_GRID] = { "grid" },
    [GPUFL_BLOCK] = { "block" },
    [GPUFL_REGISTERS] = { "num_regs" },
    [GPUFL_STATIC_SHARED] = { "static_shared_bytes", "static_shared" },
    [GPUFL_DYNAMIC_SHARED] = { "dyn_shared_bytes", "dyn_shared" },
    [GPUFL_OCCUPANCY] = { "occupancy" },
    [GPUFL_ACTIVE_BLOCKS] = { "max_active_blocks" },
    [GPUFL_LIMITER] = { "limiting_resource" },
    [GPUFL_BYTES] = { "bytes" },
    [GPUFL_ADDRESS] = { "address" },
    [GPUFL_COPY_KIND] = { "copy_kind" },
    [GPUFL_FROM] = { "src_kind" },
    [GPUFL_TO] = { "dst_kind" },
    [GPUFL_OPERATION] = { "memory_op" },
    [GPUFL_MEMORY_KIND] = { "memory_kind" },
    [GPUFL_FUNCTION] = { "function_name" },
    [GPUFL_FUNCTION_ID] = { "function_id" },
    [GPUFL_FILE] = { "source_file" },
    [GPUFL_FILE_ID] = { "source_file_id" },
    [GPUFL_LINE] = { "source_line" },
    [GPUFL_METRIC] = { "metric_name" },
    [GPUFL_METRIC_ID] = { "metric_id" },
    [GPUFL_VALUE] = { "metric_value" },
    [GPUFL_STALL] = { "reason_name" },
    [GPUFL_STALL_NUMBER] = { "stall_reason" },
    [GPUFL_SAMPLES] = { "sample_count" },
};

/* Its length and these two words tell a text of up to 16 bytes from any other. */
static inline struct fl_gpufl_spelling outline(const char *text, size_t len)
{
    struct fl_gpufl_spelling found = { .text = text, .len = (uint32_t)len };
    if (len >= sizeof(uint64_t)) {
        memcpy(&found.head, text, sizeof found.head);
        memcpy(&found.tail, text + len - sizeof found.tail, sizeof found.tail);
    } else if (len >= sizeof(uint32_t)) {
        uint32_t head, tail;
        memcpy(&head, text, sizeof head);
        memcpy(&tail, text + len - sizeof tail, sizeof tail);
        found.head = (uint64_t)head << 32 | tail;
    } else if (len) {
        const uint8_t *bytes = (const uint8_t *)text;
        found.head = (uint64_t)bytes[0] << 16 | (uint64_t)bytes[len / 2] << 8 | bytes[len - 1];
    }
    return found;
}

static inline size_t place_of(const struct fl_gpufl_keys *keys, struct fl_gpufl_spelling wanted)
{
    size_t at = (wanted.head + wanted.tail * 3) * UINT64_C(0x9e3779b97f4a7c15) >> 54;
    for (;; at++) {
        const struct fl_gpufl_spelling *slot = &keys->slots[at % FL_COUNT(keys->slots)];
        bool alike =
            slot->head == wanted.head && slot->tail == wanted.tail && slot->len == wanted.len;
        if (!slot->text ||
            (alike && (wanted.len <= 16 || memcmp(slot->text, wanted.text, wanted.len) == 0)))
            return at % FL_COUNT(keys->slots);
    }
}

void fl_gpufl_keys_init(struct fl_gpufl_keys *keys)
{
    *keys = (struct fl_gpufl_keys){ 0 };
    for (enum fl_gpufl_key key = 0; key < GPUFL_KEYS; key++) {
        for (size_t i = 0; i < FL_COUNT(spellings[key]) && spellings[key][i]; i++) {
            struct fl_gpufl_spelling slot = outline(spellings[key][i], strlen(spellings[key][i]));
            slot.key = key;
            keys->slots[place_of(keys, slot)] = slot;
        }
    }
}

enum fl_gpufl_key fl_gpufl_key(const struct fl_gpufl_keys *keys, const char *text, size_t len)
{
    return keys->slots[place_of(keys, outline(text, len))].key;
}

const char *fl_gpufl_spelling(enum fl_gpufl_key key)
{
    return spellings[key][0];
}

void fl_gpufl_find_fields(const struct fl_gpufl_keys *keys, const struct fl_json_value *object,
                          struct fl_gpufl_fields *fields)
{
    explicit_bzero(fields, sizeof *fields); /* compilers inline a memset that is far slower */
    FL_EACH_MEMBER(member, object)
    fields->at[keys->slots[place_of(keys, outline(member->key, member->key_len))].key] = member;
}
