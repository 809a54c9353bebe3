/* The keys of the JSON verdict that come from --kernels. */
#include <math.h>

#include "base/whole.h"
#include "views/kernel_forms.h"

const char *const fl_limit_names[] = { "warps", "registers", "shared_memory", "blocks" };

const char *const fl_work_kind_names[FL_WORK_KINDS] = {
    [FL_WORK_KERNEL] = "kernel",         [FL_WORK_COPY] = "copy", [FL_WORK_MEMSET] = "memset",
    [FL_WORK_ALLOCATION] = "allocation", [FL_WORK_FREE] = "free",
};

double fl_occupancy(const struct fl_kernel_shape *shape)
{
    return shape->occupancy == FL_UNKNOWN ? NAN : (double)shape->occupancy / FL_FULL_OCCUPANCY;
}

const char *fl_limiter(const struct fl_kernel_shape *shape)
{
    for (size_t i = 0; i < FL_COUNT(fl_limit_names); i++)
        if (fl_or(shape->limits, 0) >> i & 1)
            return fl_limit_names[i];
    return NULL;
}

int64_t fl_bytes_per_second(const struct fl_work_total *total)
{
    return total->time ? fl_whole(1e9 * (double)total->bytes / (double)total->time) : FL_UNKNOWN;
}

static void write_triple(struct fl_json *json, const char *key, const int64_t sizes[static 3])
{
    fl_json_open(json, key, '[');
    for (size_t i = 0; i < 3; i++)
        fl_json_integer(json, NULL, sizes[i]);
    fl_json_close(json, ']');
}

static void write_shape(struct fl_json *json, const struct fl_work_total *total)
{
    const struct fl_kernel_shape *shape = &total->longest.shape;
    /* Finer digits would differ between a thinned recording and a whole one. */
    double occupancy = round(total->occupancy * FL_FULL_OCCUPANCY) / FL_FULL_OCCUPANCY;
    fl_json_real(json, "occupancy", total->weight ? occupancy : NAN);
    fl_json_text(json, "limiter", fl_limiter(shape));
    fl_json_open(json, "limiters", '[');
    for (size_t i = 0; i < FL_COUNT(fl_limit_names); i++)
        if (fl_or(shape->limits, 0) >> i & 1)
            fl_json_text(json, NULL, fl_limit_names[i]);
    fl_json_close(json, ']');
    fl_json_integer(json, "active_blocks", shape->active_blocks);
    write_triple(json, "grid", shape->grid);
    write_triple(json, "block", shape->block);
    fl_json_integer(json, "registers", shape->registers);
    fl_json_integer(json, "static_shared_bytes", shape->static_shared);
    fl_json_integer(json, "dynamic_shared_bytes", shape->dynamic_shared);
    fl_json_flag(json, "shapes_vary", total->varied);
}

static void write_place(struct fl_json *json, const struct fl_facts *facts,
                        const struct fl_track *stream)
{
    const struct fl_process_facts *process = fl_facts_process(facts, stream);
    fl_json_text(json, "host", process ? process->node->name : NULL);
    fl_json_integer(json, "pid", process ? process->pid : FL_UNKNOWN);
    fl_json_integer(json, "rank", process ? process->rank : FL_UNKNOWN);
    fl_json_text(json, "uuid", fl_attrs_text(stream->attrs, "uuid", NULL));
}

static void write_sum(struct fl_json *json, const struct fl_work_total *total)
{
    fl_json_integer(json, "count", total->count);
    fl_json_seconds(json, "total_s", total->time);
    if (total->longest.kind != FL_WORK_KERNEL)
        fl_json_integer(json, "bytes", total->bytes);
}

void fl_work_figures_json(struct fl_json *json, const struct fl_work_total *total)
{
    write_sum(json, total);
    fl_json_seconds(json, "mean_s", total->time / total->count);
    fl_json_seconds(json, "min_s", total->shortest);
    fl_json_seconds(json, "max_s", total->longest.duration);
    fl_json_seconds(json, "first_s", total->first);
    fl_json_seconds(json, "last_s", total->last);
}

static void write_parts(struct fl_json *json, const struct fl_kernel_facts *kernels,
                        const struct fl_facts *facts, const struct fl_work_total *whole)
{
    size_t count;
    const struct fl_work_total *parts = fl_kernels_parts(&kernels->launchers, whole, &count);
    fl_json_open(json, "scopes", '[');
    for (size_t i = 0; i < count; i++) {
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "name", fl_kernels_text(kernels, parts[i].longest.scope));
        write_sum(json, &parts[i]);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    parts = fl_kernels_parts(&kernels->streams, whole, &count);
    fl_json_open(json, "streams", '[');
    for (size_t i = 0; i < count; i++) {
        const struct fl_track *stream = facts->run->tracks[parts[i].track - 1];
        fl_json_open(json, NULL, '{');
        write_place(json, facts, stream);
        fl_json_integer(json, "stream", fl_attrs_number(stream->attrs, "stream"));
        write_sum(json, &parts[i]);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

static void write_names(struct fl_json *json, const struct fl_kernel_facts *kernels,
                        const struct fl_facts *facts, bool copies)
{
    fl_json_open(json, copies ? "copies" : "kernels", '[');
    for (size_t i = 0; i < kernels->names.count; i++) {
        const struct fl_work_total *total = &kernels->names.items[i];
        enum fl_work_kind kind = total->longest.kind;
        if (copies ? kind != FL_WORK_COPY && kind != FL_WORK_MEMSET : kind != FL_WORK_KERNEL)
            continue;
        fl_json_open(json, NULL, '{');
        fl_json_text(json, copies ? "direction" : "name",
                     fl_kernels_text(kernels, total->longest.name));
        fl_work_figures_json(json, total);
        if (copies) {
            fl_json_integer(json, "bytes_per_s", fl_bytes_per_second(total));
            fl_json_flag(json, "pageable", total->longest.flags & FL_WORK_PAGEABLE);
        } else {
            write_shape(json, total);
        }
        write_parts(json, kernels, facts, total);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

static void write_allocations(struct fl_json *json, const struct fl_kernel_facts *kernels,
                              const struct fl_facts *facts)
{
    fl_json_open(json, "gpu_allocations", '[');
    for (size_t i = 0; i < kernels->heap_count; i++) {
        const struct fl_gpu_heap_facts *heap = &kernels->heaps[i];
        fl_json_open(json, NULL, '{');
        write_place(json, facts, heap->track);
        fl_json_integer(json, "count", heap->allocations);
        fl_json_integer(json, "bytes", heap->bytes);
        fl_json_integer(json, "free_count", heap->frees);
        fl_json_integer(json, "peak_bytes", heap->peak);
        fl_json_integer(json, "live_bytes", heap->last);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

static void write_scopes(struct fl_json *json, const struct fl_kernel_facts *kernels)
{
    fl_json_open(json, "gpu_scopes", '[');
    for (size_t i = 0; i < kernels->scope_count; i++) {
        const struct fl_scope_work *scope = &kernels->scopes[i];
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "name", scope->name);
        fl_json_seconds(json, "gpu_s", scope->time);
        fl_json_integer(json, "kernel_count", scope->counts[FL_WORK_KERNEL]);
        fl_json_seconds(json, "kernel_s", scope->times[FL_WORK_KERNEL]);
        fl_json_seconds(json, "copy_s", scope->times[FL_WORK_COPY]);
        fl_json_integer(json, "copied_bytes", scope->bytes[FL_WORK_COPY]);
        fl_json_integer(json, "allocated_bytes", scope->bytes[FL_WORK_ALLOCATION]);
        fl_json_integer(json, "freed_bytes", scope->bytes[FL_WORK_FREE]);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

void fl_kernels_json(struct fl_json *json, const struct fl_kernel_facts *kernels,
                     const struct fl_facts *facts)
{
    write_names(json, kernels, facts, false);
    write_names(json, kernels, facts, true);
    write_allocations(json, kernels, facts);
    write_scopes(json, kernels);
}
