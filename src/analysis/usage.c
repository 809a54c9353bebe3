#include "analysis/usage.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"

/* Nothing that a smaller process does is worth a finding. */
#define SMALLEST_PROCESS (4 * FL_MIB)
#define MOST_STEPS 1e15

enum {
    PIECE_ROWS = 256
};

static void follow(struct fl_usage *all, struct fl_shape *shape, const int64_t *times,
                   const int64_t *values, size_t count)
{
    if (values && !fl_shape_add_all(shape, times, values, count))
        all->failed = true;
}

/* Where the first is known. An unknown second counts as 0, and the result is never below that. */
static void follow_sum(struct fl_usage *all, struct fl_shape *shape, const struct fl_rows *rows,
                       const int64_t *first, const int64_t *second, int64_t sign)
{
    int64_t sums[PIECE_ROWS];
    for (size_t done = 0, count; first && second && done < rows->count; done += count) {
        count = (size_t)fl_min(PIECE_ROWS, (int64_t)(rows->count - done));
        for (size_t i = 0, row = done; i < count; i++, row++)
            sums[i] = first[row] < 0
                          ? FL_UNKNOWN
                          : fl_max(fl_saturated_sum(first[row], sign * fl_max(second[row], 0)), 0);
        follow(all, shape, rows->times + done, sums, count);
    }
}

static void take_process_rows(struct fl_usage *all, struct fl_process_usage *usage,
                              const struct fl_rows *rows)
{
    follow_sum(all, &usage->anon, rows, fl_rows_anon(usage->process->node, rows),
               fl_rows_column(rows, "swap"), 1);
    follow_sum(all, &usage->cpu, rows, fl_rows_column(rows, "cpu_user"),
               fl_rows_column(rows, "cpu_system"), 1);
    follow(all, &usage->hwm, rows->times, fl_rows_column(rows, "hwm"), rows->count);
    if (!usage->process->forked)
        return;
    follow_sum(all, &usage->own, rows, fl_rows_column(rows, "own"), fl_rows_column(rows, "shmem"),
               -1);
    follow(all, &usage->faults, rows->times, fl_rows_column(rows, "minor_faults"), rows->count);
}

bool fl_follow_steps(struct fl_shape *shape, const struct fl_rows *rows)
{
    const int64_t *values = fl_rows_column(rows, "value");
    int64_t steps[PIECE_ROWS];
    bool fits = true;
    for (size_t done = 0, count; values && done < rows->count; done += count) {
        count = (size_t)fl_min(PIECE_ROWS, (int64_t)(rows->count - done));
        for (size_t i = 0; i < count; i++) {
            double real = fl_number_to_real(values[done + i]);
            steps[i] = real >= 0 && real < MOST_STEPS ? (int64_t)real : FL_UNKNOWN;
        }
        fits &= fl_shape_add_all(shape, rows->times + done, steps, count);
    }
    return fits;
}

void fl_usage_take_rows(void *context, const struct fl_rows *rows)
{
    struct fl_usage *all = context;
    const struct fl_facts *facts = all->facts;
    const struct fl_track *track = rows->track;
    if (track == facts->nodes[track->stream].job) {
        struct fl_shape *highs = &all->highs[track->stream];
        /* Before another tool's first reading, memory was unknown and not 0. */
        if (!highs->count && rows->count && facts->nodes[track->stream].imported_from)
            highs->begin = fl_min(fl_max(highs->begin, rows->times[0]), highs->end - 1);
        follow(all, highs, rows->times, fl_rows_column(rows, "high"), rows->count);
        return;
    }
    bool counts_steps = fl_track_is(track, "counter") &&
                        strcmp(fl_attrs_text(track->attrs, "name", ""), "step") == 0;
    const struct fl_process_facts *process =
        counts_steps || strcmp(rows->layout->name, "process") == 0 ? fl_facts_process(facts, track)
                                                                   : NULL;
    /* Without that attribute, its peak is known only after its last row. */
    if (!process || (process->peak_rss < SMALLEST_PROCESS &&
                     fl_attrs_number(process->track->attrs, "peak_rss") != FL_UNKNOWN))
        return;
    struct fl_process_usage *usage = &all->processes[process - facts->processes];
    if (!counts_steps)
        take_process_rows(all, usage, rows);
    else if (!fl_follow_steps(&usage->steps, rows))
        all->failed = true;
}

/* Times in a damaged recording can be anything, and lengths must not overflow. */
static struct fl_shape lasting(const struct fl_facts *facts, int64_t begin, int64_t end)
{
    begin = fl_min(fl_max(begin, fl_run_begin(facts->run)), INT64_MAX / 16);
    return (struct fl_shape){ .begin = begin, .end = fl_min(fl_max(end, begin), INT64_MAX / 16) };
}

int fl_usage_begin(struct fl_usage *usage, const struct fl_facts *facts)
{
    *usage = (struct fl_usage){
        .facts = facts,
        .processes = calloc(facts->process_count + 1, sizeof *usage->processes),
        .steppers = calloc(facts->process_count + 1, sizeof(struct fl_process_usage *)),
        .highs = calloc(facts->node_count + 1, sizeof *usage->highs),
    };
    if (!usage->processes || !usage->steppers || !usage->highs)
        return -ENOMEM;
    usage->process_count = facts->process_count;
    usage->node_count = facts->node_count;
    for (size_t i = 0; i < facts->node_count; i++) {
        const struct fl_node *node = &facts->nodes[i];
        usage->highs[i] =
            lasting(facts, node->root ? node->root->start : 0, node->stream->last_time);
    }
    for (size_t i = 0; i < facts->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        struct fl_shape life =
            lasting(facts, process->start, fl_or(process->end, process->node->stream->last_time));
        usage->processes[i] = (struct fl_process_usage){ process, life, life, life, life, life,
                                                         life,    life, life, NULL, 0 };
    }
    return 0;
}

static void empty(struct fl_process_usage *usage)
{
    struct fl_shape *shapes[] = { &usage->anon,  &usage->hwm,  &usage->own,    &usage->faults,
                                  &usage->steps, &usage->live, &usage->arenas, &usage->cpu };
    for (size_t i = 0; i < FL_COUNT(shapes); i++) {
        fl_shape_free(shapes[i]);
        *shapes[i] = (struct fl_shape){ .begin = shapes[i]->begin, .end = shapes[i]->end };
    }
    for (struct fl_line_usage *line = usage->lines; line && line < usage->lines + usage->line_count;
         line++) {
        fl_shape_free(&line->shape);
        for (size_t i = 0; i < line->site_count; i++)
            fl_shape_free(&line->sites[i].shape);
    }
}

int fl_usage_finish(struct fl_usage *usage)
{
    bool any_large = false;
    for (struct fl_process_usage *each = usage->processes;
         each < usage->processes + usage->process_count; each++) {
        if (each->process->peak_rss < SMALLEST_PROCESS)
            empty(each);
        any_large |= each->process->peak_rss >= SMALLEST_PROCESS;
        if (each->steps.count)
            usage->steppers[usage->stepper_count++] = each;
    }
    for (size_t i = 0; !any_large && i < usage->node_count; i++)
        usage->highs[i].count = 0;
    if (usage->failed)
        return -ENOMEM;
    return any_large && usage->facts->run->site_count ? fl_usage_gather_heap(usage) : 0;
}

void fl_usage_free(struct fl_usage *usage)
{
    for (size_t i = 0; i < usage->process_count; i++)
        empty(&usage->processes[i]);
    for (size_t i = 0; i < usage->node_count; i++) {
        fl_shape_free(&usage->highs[i]);
        free(usage->lines ? usage->lines[i] : NULL);
    }
    free(usage->processes);
    free((void *)usage->steppers);
    free(usage->highs);
    free((void *)usage->lines);
    *usage = (struct fl_usage){ 0 };
}

const struct fl_site *fl_line_site(const struct fl_line_usage *line, int64_t from, int64_t to)
{
    const struct fl_site_usage *best = line->sites;
    for (const struct fl_site_usage *each = best + 1; each < line->sites + line->site_count; each++)
        if (fl_shape_rise(&each->shape, from, to) > fl_shape_rise(&best->shape, from, to))
            best = each;
    return best->site;
}

const struct fl_line_usage *fl_rising_line(const struct fl_process_usage *usage, int64_t from,
                                           int64_t to, int64_t least)
{
    const struct fl_line_usage *risen = NULL, *reserved = NULL;
    int64_t most = least - 1;
    for (size_t i = 0; i < usage->line_count; i++) {
        const struct fl_line_usage *line = &usage->lines[i];
        int64_t rise = fl_shape_rise(&line->shape, from, to);
        if (rise > most) {
            most = rise;
            risen = line;
        }
        if (line->reserved_at > from && line->reserved_at <= to &&
            line->most_reserved - fl_shape_at(&line->shape, from) >= least &&
            (!reserved || line->reserved_at > reserved->reserved_at))
            reserved = line;
    }
    return risen ? risen : reserved;
}

int64_t fl_end_of_imports(const struct fl_process_usage *usage)
{
    int64_t most = 0, time = usage->anon.begin;
    for (const struct fl_line_usage *line = usage->lines; line < usage->lines + usage->line_count;
         line++) {
        if (line->imports && line->most_reserved > most) {
            most = line->most_reserved;
            time = line->reserved_at;
        }
    }
    return time;
}

static int64_t imported_by(const struct fl_process_usage *usage, int64_t time)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < usage->line_count; i++) {
        const struct fl_shape *shape = &usage->lines[i].shape;
        if (usage->lines[i].imports)
            bytes = fl_saturated_sum(bytes, fl_shape_high(shape, shape->begin, time));
    }
    return bytes;
}

void fl_time_imports(struct fl_imports *imports, const struct fl_process_usage *usage)
{
    int64_t low = fl_max(usage->live.begin, 0), end = usage->live.end;
    *imports = (struct fl_imports){ .share = imported_by(usage, end) / FL_IMPORT_SHARES };
    for (int64_t i = 0; imports->share && i < FL_IMPORT_SHARES; i++) {
        /* The middle of each share, so that a late trifle does not time the last. */
        int64_t wanted = i * imports->share + imports->share / 2, high = fl_max(end, low);
        while (high - low > FL_SECOND / 100) {
            int64_t middle = low + (high - low) / 2;
            *(imported_by(usage, middle) < wanted ? &low : &high) = middle;
        }
        imports->times[i] = high;
    }
}
