/* The tables of kernels, copies and allocations in the full text verdict. */
#include <inttypes.h>

#include "base/text.h"
#include "views/kernel_forms.h"
#include "views/verdict_forms.h"

enum {
    KERNEL_ROWS = 15,
    FEW_ROWS = 8,
    KERNEL_COLUMNS = 72,
    NAME_COLUMNS = 60,
};

static void write_kernel(struct fl_buffer *out, const struct fl_kernel_facts *kernels,
                         const struct fl_work_total *total)
{
    fl_buffer_printf(out, "  %9" PRId64 " %7s %4.0f%% %7s ", total->count,
                     fl_duration(total->time).text,
                     fl_percent(total->time, kernels->times[FL_WORK_KERNEL]),
                     fl_duration(total->time / total->count).text);
    const char *limiter = fl_limiter(&total->longest.shape);
    if (!total->weight)
        fl_buffer_printf(out, "%9s  %-13s  ", "?", "");
    else
        fl_buffer_printf(out, "%8.0f%%  %-13s  ", 100 * total->occupancy,
                         limiter && total->longest.shape.occupancy < FL_FULL_OCCUPANCY ? limiter
                                                                                       : "");
    fl_short_kernel_name(out, fl_kernels_text(kernels, total->longest.name), KERNEL_COLUMNS);
    fl_buffer_byte(out, '\n');
}

static void write_kernels(struct fl_buffer *out, const struct fl_kernel_facts *kernels)
{
    if (kernels->counts[FL_WORK_KERNEL])
        fl_buffer_printf(out,
                         "\nKernels, %s on GPUs in all (occupancy is theoretical)\n"
                         "  %9s %7s %5s %7s %9s  %-13s  kernel\n",
                         fl_duration(kernels->times[FL_WORK_KERNEL]).text, "count", "total",
                         "share", "mean", "occupancy", "limited by");
    size_t count = 0;
    for (size_t i = 0; i < kernels->names.count; i++)
        if (kernels->names.items[i].longest.kind == FL_WORK_KERNEL && count++ < KERNEL_ROWS)
            write_kernel(out, kernels, &kernels->names.items[i]);
    fl_write_rest(out, count, KERNEL_ROWS);
    if (kernels->dropped)
        fl_buffer_printf(out,
                         "\n  %" PRId64 " records of GPU work were dropped, so counts are low.\n",
                         kernels->dropped);
}

static const char *in_words(const char *direction)
{
    static const char *const words[][2] = {
        { "HtoD", "host to GPU" }, { "DtoH", "GPU to host" },  { "DtoD", "within a GPU" },
        { "PtoP", "GPU to GPU" },  { "HtoH", "host to host" },
    };
    for (size_t i = 0; i < FL_COUNT(words); i++)
        if (strcmp(direction, words[i][0]) == 0)
            return words[i][1];
    return direction;
}

static void write_copies(struct fl_buffer *out, const struct fl_kernel_facts *kernels)
{
    if (kernels->counts[FL_WORK_COPY] || kernels->counts[FL_WORK_MEMSET])
        fl_buffer_printf(out, "\nCopies and memsets\n  %9s %7s %10s %12s  direction\n", "count",
                         "total", "size", "rate");
    for (size_t i = 0; i < kernels->names.count; i++) {
        const struct fl_work_total *total = &kernels->names.items[i];
        if (total->longest.kind != FL_WORK_COPY && total->longest.kind != FL_WORK_MEMSET)
            continue;
        fl_buffer_printf(out, "  %9" PRId64 " %7s %10s %10s/s  ", total->count,
                         fl_duration(total->time).text, fl_size(total->bytes).text,
                         fl_size(fl_bytes_per_second(total)).text);
        fl_text_for_terminal(out, in_words(fl_kernels_text(kernels, total->longest.name)),
                             NAME_COLUMNS);
        fl_buffer_puts(out, total->longest.flags & FL_WORK_PAGEABLE ? ", not pinned\n" : "\n");
    }
}

static void write_scopes(struct fl_buffer *out, const struct fl_kernel_facts *kernels,
                         bool imported)
{
    if (!kernels->scope_count || (kernels->scope_count == 1 && !kernels->scopes[0].name))
        return;
    fl_buffer_printf(out,
                     "\nGPU time by the scope that launched it (without the scopes inside)\n"
                     "  %9s %7s %7s %10s %10s  scope\n",
                     "kernels", "total", "copying", "copied", "allocated");
    for (size_t i = 0; i < kernels->scope_count && i < FEW_ROWS; i++) {
        const struct fl_scope_work *scope = &kernels->scopes[i];
        fl_buffer_printf(out, "  %9" PRId64 " %7s %7s %10s %10s  ", scope->counts[FL_WORK_KERNEL],
                         fl_duration(scope->time).text,
                         fl_duration(scope->times[FL_WORK_COPY]).text,
                         fl_size(scope->bytes[FL_WORK_COPY]).text,
                         fl_size(kernels->heap_count || !imported ? scope->bytes[FL_WORK_ALLOCATION]
                                                                  : FL_UNKNOWN)
                             .text);
        fl_text_for_terminal(out, scope->name ? scope->name : "(no scope)", NAME_COLUMNS);
        fl_buffer_byte(out, '\n');
    }
    fl_write_rest(out, kernels->scope_count, FEW_ROWS);
}

static void write_allocations(struct fl_buffer *out, const struct fl_kernel_facts *kernels,
                              const struct fl_facts *facts)
{
    if (kernels->heap_count)
        fl_buffer_printf(out, "\nGPU memory from the driver\n  %11s %9s %10s %10s  process\n",
                         "allocations", "frees", "peak", "last");
    for (size_t i = 0; i < kernels->heap_count && i < FEW_ROWS; i++) {
        const struct fl_gpu_heap_facts *heap = &kernels->heaps[i];
        const struct fl_process_facts *process = fl_facts_process(facts, heap->track);
        const struct fl_gpu *gpu = fl_gpu_of(&facts->gpus, heap->track);
        fl_buffer_printf(out, "  %11" PRId64 " %9" PRId64 " %10s %10s  ", heap->allocations,
                         heap->frees, fl_size(heap->peak).text, fl_size(heap->last).text);
        if (process)
            fl_name_briefly(out, process);
        if (gpu && gpu->index != FL_UNKNOWN)
            fl_buffer_printf(out, " on GPU %" PRId64, gpu->index);
        else
            fl_buffer_printf(out, " on cuda:%" PRId64,
                             fl_or(fl_attrs_number(heap->track->attrs, "ordinal"), 0));
        fl_buffer_byte(out, '\n');
    }
    fl_write_rest(out, kernels->heap_count, FEW_ROWS);
}

void fl_kernel_tables(const struct fl_facts *facts, struct fl_buffer *out)
{
    struct fl_kernel_facts kernels;
    out->failed |= fl_kernels_gather(&kernels, facts) != 0;
    write_kernels(out, &kernels);
    write_copies(out, &kernels);
    write_scopes(out, &kernels, facts->node_count && facts->nodes->imported_from);
    write_allocations(out, &kernels, facts);
    fl_kernels_free(&kernels);
}
