#include "recorder/alerts/gauge.h"

#include <string.h>

/* Page tables, stacks and the like. More than this beside the processes' pages is reclaimable slab,
 * which version 1 does not tell apart, or page cache on its way in or out. */
#define KERNEL_BYTES (8 * FL_MIB)
#define KERNEL_PARTS 16

static void consider(struct fl_gauge *gauge, int64_t used, int64_t limit, const char *source,
                     const struct fl_cgroup_level *level)
{
    if (used < 0 || limit <= 0 || (gauge->limit && limit - used >= gauge->limit - gauge->used))
        return;
    *gauge = (struct fl_gauge){ gauge->job, used, limit, source, level };
}

static int64_t unreclaimable(const int64_t *row)
{
    if (row[FL_CGROUP_ANON] == FL_UNKNOWN)
        return row[FL_CGROUP_HELD];
    int64_t pages = row[FL_CGROUP_ANON] + fl_or(row[FL_CGROUP_SHMEM], 0);
    return fl_min(row[FL_CGROUP_HELD], pages + pages / KERNEL_PARTS + KERNEL_BYTES);
}

struct fl_gauge fl_gauge_read(const struct fl_sampler *sampler)
{
    struct fl_gauge gauge = { .job = fl_or(sampler->accounting.row[FL_JOB_MEMORY], 0) };
    const struct fl_cgroups *cgroups = &sampler->cgroups;
    for (const struct fl_cgroup_level *level = cgroups->levels; level; level = level->next)
        if (level->last_used >= cgroups->last_placed)
            consider(&gauge, unreclaimable(level->row), level->row[FL_CGROUP_LIMIT], "cgroup",
                     level);
    consider(&gauge, gauge.job, sampler->session->scheduler_limit,
             sampler->session->scheduler_variable, NULL);
    const struct fl_host_memory *host = &sampler->machine.memory;
    if (host->total > 0 && host->available >= 0)
        consider(&gauge, host->total - host->available, host->total, "host", NULL);
    return gauge;
}

int64_t fl_gauge_distance(const struct fl_gauge *gauge, struct fl_threshold threshold)
{
    if (threshold.bytes)
        return threshold.bytes - gauge->job;
    if (threshold.percent <= 0 || !gauge->limit)
        return INT64_MAX;
    return (int64_t)((double)gauge->limit * threshold.percent / 100) - gauge->used;
}

bool fl_gauge_concerns_job(const struct fl_gauge *gauge)
{
    return gauge->job >= fl_min(gauge->used / 4, (gauge->limit - gauge->used) / 2);
}

void fl_gauge_name_limit(struct fl_buffer *out, const struct fl_gauge *gauge)
{
    struct fl_label size = fl_size(gauge->limit);
    if (gauge->level)
        fl_buffer_printf(out, "the %s cgroup limit", size.text);
    else if (strcmp(gauge->source, "host") == 0)
        fl_buffer_printf(out, "the host's %s", size.text);
    else
        fl_buffer_printf(out, "the %s limit of %s", size.text, gauge->source);
}
