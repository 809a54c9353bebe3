/* GPUs in the verdict: a line, a table, and `gpus[]`. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "views/verdict_forms.h"

enum {
    MAX_ROWS = 32,
    CROWDED_ROWS = 4,
    NAME_COLUMNS = 40
};

#define GPU_ROW "  %10s %10s %5s %5s %6s %5s %9s  %-7s  "
#define HOLDER_ROW "  %7s %5s %10s %10s %10s %7s %5s  "

/* A partitioned GPU is counted by its instances, unless the job's is not known. */
static bool is_counted(const struct fl_gpus *gpus, const struct fl_gpu *gpu)
{
    for (size_t i = 0; gpu->partitioned && i < gpus->count; i++)
        if (gpus->items[i].parent == gpu && gpus->items[i].use >= gpu->use)
            return false;
    return gpu->use >= FL_GPU_PERHAPS;
}

static void describe_memory(struct fl_buffer *out, const struct fl_gpu *gpu)
{
    fl_buffer_printf(out, "peak %s",
                     gpu->peak_used == FL_UNKNOWN ? "unknown" : fl_size(gpu->peak_used).text);
    if (gpu->peak_used != FL_UNKNOWN && gpu->total != FL_UNKNOWN)
        fl_buffer_printf(out, ", %.0f%% of %s", fl_percent(gpu->peak_used, gpu->total),
                         fl_size(gpu->total).text);
    if (gpu->unified)
        fl_buffer_puts(out, " shared with the host");
    if (gpu->peak_others > 0)
        fl_buffer_printf(out, " (up to %s of it others')", fl_size(gpu->peak_others).text);
}

void fl_gpu_line(const struct fl_facts *facts, struct fl_buffer *out)
{
    const struct fl_gpus *gpus = &facts->gpus;
    const struct fl_gpu *fullest = NULL;
    int64_t least = INT64_MAX, most = FL_UNKNOWN;
    size_t count = 0;
    bool sure = false;
    for (size_t i = 0; i < gpus->count; i++) {
        const struct fl_gpu *gpu = &gpus->items[i];
        if (!is_counted(gpus, gpu))
            continue;
        fullest = !count++ || gpu->peak_used > fullest->peak_used ? gpu : fullest;
        sure |= gpu->use == FL_GPU_SURELY;
        int64_t busy = fl_mean_of(fl_gpu_overall(gpu).busy);
        least = fl_min(least, fl_or(busy, INT64_MAX));
        most = fl_max(most, busy);
    }
    if (!fullest)
        return;
    struct fl_buffer text = { 0 };
    if (count > 1)
        fl_buffer_printf(&text, "%zu GPUs; the fullest is ", count);
    fl_name_gpu(&text, facts, fullest);
    if (fullest->name)
        fl_buffer_printf(&text, ", %s", fullest->name);
    fl_buffer_puts(&text, ": ");
    describe_memory(&text, fullest);
    const struct fl_gpu_holder *holder = fl_gpu_main_holder(gpus, fullest);
    if (fullest->node->imported_from && holder && holder->peak_allocated >= 0 &&
        holder->peak_reserved >= 0)
        fl_buffer_printf(&text, "; tensors took up to %s", fl_size(holder->peak_allocated).text);
    if (most != FL_UNKNOWN && least < most)
        fl_buffer_printf(&text, "; %" PRId64 "-%" PRId64 "%% busy", least, most);
    else if (most != FL_UNKNOWN)
        fl_buffer_printf(&text, "; %" PRId64 "%% busy", most);
    fl_verdict_line(out, "gpu", "%s%s", fl_buffer_text(&text),
                    sure ? "" : "; perhaps not the job's doing");
    fl_buffer_free(&text);
}

static double mean(struct fl_mean readings)
{
    return readings.seconds > 0 ? round(readings.sum / readings.seconds * 10) / 10 : NAN;
}

static double watts(int64_t milliwatts)
{
    return milliwatts == FL_UNKNOWN ? NAN : (double)milliwatts / 1000;
}

static int64_t percent(struct fl_mean share)
{
    return fl_mean_of((struct fl_mean){ 100 * share.sum, share.seconds });
}

static void write_gpu_row(struct fl_buffer *out, const struct fl_facts *facts,
                          const struct fl_gpu *gpu)
{
    struct fl_gpu_stretch all = fl_gpu_overall(gpu);
    int64_t power = fl_mean_of(all.power);
    fl_buffer_printf(out, GPU_ROW, fl_size(gpu->peak_used).text, fl_size(gpu->total).text,
                     fl_figure(fl_mean_of(all.busy), "%").text,
                     fl_figure(gpu->peak_temperature, " C").text,
                     fl_figure(power == FL_UNKNOWN ? power : power / 1000, " W").text,
                     fl_figure(fl_mean_of(all.clock), "").text,
                     fl_figure(percent(all.faulted), "%").text, fl_gpu_use_name(gpu->use));
    struct fl_buffer name = { 0 };
    fl_name_gpu(&name, facts, gpu);
    if (gpu->name)
        fl_buffer_printf(&name, ", %s", gpu->name);
    fl_text_for_terminal(out, fl_buffer_text(&name), (size_t)2 * NAME_COLUMNS);
    fl_buffer_free(&name);
    fl_buffer_puts(out, gpu->partitioned ? " (all its instances)\n"
                        : gpu->unified   ? " (the host's memory)\n"
                                         : "\n");
}

static void write_holder_row(struct fl_buffer *out, const struct fl_facts *facts,
                             const struct fl_gpu_holder *holder)
{
    const struct fl_process_facts *process = holder->process;
    fl_buffer_printf(out, HOLDER_ROW, fl_figure(process->pid, "").text,
                     process->rank == FL_UNKNOWN ? "-" : fl_figure(process->rank, "").text,
                     fl_size(holder->peak_used).text, fl_size(holder->peak_reserved).text,
                     fl_size(holder->peak_allocated).text, fl_figure(holder->retries, "").text,
                     fl_figure(holder->ooms, "").text);
    struct fl_buffer name = { 0 };
    fl_name_gpu(&name, facts, holder->gpu);
    fl_text_for_terminal(out, fl_buffer_text(&name), (size_t)2 * NAME_COLUMNS);
    fl_buffer_free(&name);
    fl_buffer_byte(out, '\n');
}

static bool has_figures(const struct fl_gpus *gpus)
{
    for (const struct fl_gpu_holder *holder = gpus->holders;
         holder && holder < gpus->holders + gpus->holder_count; holder++)
        if (holder->peak_used != FL_UNKNOWN || holder->allocator)
            return true;
    return false;
}

static bool is_fuller(const struct fl_gpu *a, const struct fl_gpu *b)
{
    bool used = a->use >= FL_GPU_PERHAPS;
    if (used != (b->use >= FL_GPU_PERHAPS))
        return used;
    return a->peak_used != b->peak_used ? a->peak_used > b->peak_used : a < b;
}

/* Of many, the fullest few. Otherwise those that the job used come first. */
static size_t choose_rows(const struct fl_facts *facts, const struct fl_gpu *rows[static MAX_ROWS])
{
    const struct fl_gpu *first = facts->gpus.items, *end = first ? first + facts->gpus.count : NULL;
    size_t count = 0;
    if (!fl_is_crowded(facts) && facts->gpus.count <= MAX_ROWS) {
        for (int wanted = 1; wanted >= 0; wanted--)
            for (const struct fl_gpu *gpu = first; gpu != end; gpu++)
                if ((gpu->use >= FL_GPU_PERHAPS) == wanted)
                    rows[count++] = gpu;
        return count;
    }
    size_t most = fl_is_crowded(facts) ? CROWDED_ROWS : MAX_ROWS;
    for (const struct fl_gpu *gpu = first; gpu != end; gpu++) {
        size_t at = count < most ? count++ : most;
        for (; at && is_fuller(gpu, rows[at - 1]); at--)
            if (at < most)
                rows[at] = rows[at - 1];
        if (at < most)
            rows[at] = gpu;
    }
    return count;
}

void fl_gpu_tables(const struct fl_facts *facts, struct fl_buffer *out)
{
    const struct fl_gpus *gpus = &facts->gpus;
    if (gpus->count)
        fl_buffer_printf(
            out,
            "\nGPUs (peak: %s; busy, power and MHz: means while the job had it)\n" GPU_ROW "GPU\n",
            gpus->items->node->imported_from ? "as the input has it" : "of all programs", "peak",
            "total", "busy", "temp", "power", "MHz", "throttled", "job's");
    const struct fl_gpu *rows[MAX_ROWS];
    size_t count = choose_rows(facts, rows), shown = 0;
    for (size_t i = 0; i < count; i++)
        write_gpu_row(out, facts, rows[i]);
    fl_write_rest(out, gpus->count, count);
    if (!has_figures(gpus))
        return;
    fl_buffer_printf(out,
                     "\nPeak GPU memory by process (held: as the driver counts; the rest: the "
                     "framework's allocator)\n" HOLDER_ROW "GPU\n",
                     "pid", "rank", "held", "reserved", "allocated", "retries", "OOMs");
    size_t most = fl_is_crowded(facts) ? CROWDED_ROWS : MAX_ROWS;
    for (size_t i = 0; i < count; i++)
        for (const struct fl_gpu_holder *holder = rows[i]->holders; holder && shown < most;
             holder = holder->next, shown++)
            write_holder_row(out, facts, holder);
    fl_write_rest(out, gpus->holder_count, shown);
}

static const char *text_of(const struct fl_track *track, const char *key)
{
    return track ? fl_attrs_text(track->attrs, key, NULL) : NULL;
}

static void write_holder(struct fl_json *json, const struct fl_gpu_holder *holder)
{
    fl_json_open(json, NULL, '{');
    fl_json_integer(json, "pid", holder->process->pid);
    fl_json_integer(json, "rank", holder->process->rank);
    fl_json_integer(json, "peak_used_bytes", holder->peak_used);
    fl_json_text(json, "framework", text_of(holder->allocator, "framework"));
    fl_json_integer(json, "ordinal",
                    holder->allocator ? fl_attrs_number(holder->allocator->attrs, "ordinal")
                                      : FL_UNKNOWN);
    fl_json_integer(json, "peak_allocated_bytes", holder->peak_allocated);
    fl_json_integer(json, "peak_reserved_bytes", holder->peak_reserved);
    fl_json_integer(json, "peak_active_bytes", holder->peak_active);
    fl_json_integer(json, "peak_inactive_bytes", holder->peak_inactive);
    fl_json_integer(json, "retries", holder->retries);
    fl_json_integer(json, "ooms", holder->ooms);
    fl_json_close(json, '}');
}

static void write_readings(struct fl_json *json, const struct fl_gpu *gpu)
{
    struct fl_gpu_stretch all = fl_gpu_overall(gpu);
    fl_json_integer(json, "mean_used_bytes", fl_mean_of(all.used));
    fl_json_integer(json, "peak_job_bytes", gpu->peak_job);
    fl_json_integer(json, "peak_others_bytes", gpu->peak_others);
    fl_json_integer(json, "peak_unattributed_bytes", gpu->peak_unattributed);
    fl_json_real(json, "mean_busy_percent", mean(all.busy));
    fl_json_integer(json, "peak_busy_percent", gpu->peak_busy);
    fl_json_real(json, "mean_memory_busy_percent", mean(all.memory_busy));
    fl_json_integer(json, "peak_temperature_c", gpu->peak_temperature);
    fl_json_real(json, "mean_power_w", watts(fl_mean_of(all.power)));
    fl_json_real(json, "peak_power_w", watts(gpu->peak_power));
    fl_json_real(json, "power_limit_w", watts(gpu->power_limit));
    fl_json_integer(json, "mean_core_clock_mhz", fl_mean_of(all.clock));
    fl_json_integer(json, "peak_core_clock_mhz", gpu->peak_clock);
    fl_json_integer(json, "peak_memory_clock_mhz", gpu->peak_memory_clock);
    fl_json_integer(json, "pcie_received_bytes_per_s", fl_mean_of(all.pcie_received));
    fl_json_integer(json, "pcie_sent_bytes_per_s", fl_mean_of(all.pcie_sent));
    fl_json_open(json, "throttled_percent", '{');
    fl_json_integer(json, "thermal", percent(all.overheated));
    fl_json_integer(json, "hardware_slowdown", percent(all.slowed));
    fl_json_integer(json, "power_brake", percent(all.braked));
    fl_json_integer(json, "power_cap", percent(all.capped));
    fl_json_close(json, '}');
}

static void write_faults(struct fl_json *json, const struct fl_gpu *gpu)
{
    fl_json_flag(json, "lost", fl_gpu_was_lost(gpu));
    fl_json_open(json, "xids", '[');
    for (size_t i = 0; i < gpu->fault_count; i++) {
        if (gpu->faults[i].xid == FL_GPU_LOST)
            continue;
        fl_json_open(json, NULL, '{');
        fl_json_integer(json, "xid", gpu->faults[i].xid);
        fl_json_integer(json, "count", gpu->faults[i].count);
        fl_json_seconds(json, "first_s", gpu->faults[i].first);
        fl_json_seconds(json, "last_s", gpu->faults[i].last);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

void fl_gpus_json(struct fl_json *json, const struct fl_gpus *gpus)
{
    fl_json_open(json, "gpus", '[');
    for (size_t g = 0; g < gpus->count; g++) {
        const struct fl_gpu *gpu = &gpus->items[g];
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "host", gpu->node->name);
        fl_json_integer(json, "index", gpu->index);
        fl_json_text(json, "uuid", gpu->uuid);
        fl_json_text(json, "name", gpu->name);
        fl_json_integer(json, "total_bytes", gpu->total);
        fl_json_integer(json, "peak_used_bytes", gpu->peak_used);
        fl_json_text(json, "used_by_job", fl_gpu_use_name(gpu->use));
        fl_json_text(json, "vendor", text_of(gpu->device, "vendor"));
        fl_json_text(json, "driver", text_of(gpu->device, "driver"));
        fl_json_text(json, "pci", text_of(gpu->device, "pci"));
        fl_json_text(json, "parent_uuid", gpu->parent ? gpu->parent->uuid : NULL);
        fl_json_flag(json, "partitioned", gpu->partitioned);
        fl_json_flag(json, "unified", gpu->unified);
        write_readings(json, gpu);
        write_faults(json, gpu);
        fl_json_open(json, "processes", '[');
        for (const struct fl_gpu_holder *holder = gpu->holders; holder; holder = holder->next)
            write_holder(json, holder);
        fl_json_close(json, ']');
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}
