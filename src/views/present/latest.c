#include "views/present/latest.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/whole.h"

#define LONGEST_WINDOW (1800 * FL_SECOND)
#define SHORTEST_WINDOW (60 * FL_SECOND)
#define MOST_ROWS 2e6
#define CPU_SPAN (2 * FL_SECOND)
#define STEP_SPAN (60 * FL_SECOND)
#define WIDENING 4

static const struct fl_climb_rules rules = { 6 * FL_MIB, 3 * FL_SECOND, .least_steps = 5 };

static const struct fl_layout *const layouts[] = {
    &fl_process_layout, &fl_job_layout,       &fl_host_layout,       &fl_cgroup_layout,
    &fl_device_layout,  &fl_allocator_layout, &fl_device_use_layout, &fl_counter_layout,
};
_Static_assert((int)FL_DEVICE_COLUMNS <= (int)FL_PROCESS_COLUMNS, "a row has room for any layout");

struct reading {
    const struct fl_present *present;
    struct fl_latest *latest;
    bool *wanted;        /* by track index */
    size_t *first_track; /* by stream, and one more */
};

struct stream_reading {
    const struct fl_node *node;
    struct fl_latest *latest;
    int64_t cut; /* later rows are passed over */
    bool failed;
};

struct fl_course fl_no_course(void)
{
    struct fl_course course = { FL_UNKNOWN, FL_UNKNOWN, 0, { 0 } };
    for (size_t i = 0; i < FL_HISTORY_CELLS; i++)
        course.history[i] = FL_UNKNOWN;
    return course;
}

void fl_add_course(struct fl_course *sum, const struct fl_course *part)
{
    if (part->bytes_per_s > fl_or(sum->bytes_per_s, 0))
        sum->rising_for = part->rising_for;
    sum->bytes = fl_known_sum(sum->bytes, part->bytes);
    sum->bytes_per_s = fl_known_sum(sum->bytes_per_s, part->bytes_per_s);
    for (size_t i = 0; i < FL_HISTORY_CELLS; i++)
        sum->history[i] = fl_known_sum(sum->history[i], part->history[i]);
}

static bool is_read(const struct fl_layout *layout, size_t column)
{
    if (layout == &fl_process_layout)
        return column == FL_PROCESS_RSS;
    if (layout == &fl_host_layout)
        return column == FL_HOST_TOTAL || column == FL_HOST_AVAILABLE;
    return true;
}

static const int64_t *memory_of(const struct fl_node *node, const struct fl_latest *latest,
                                const struct fl_rows *rows)
{
    if (latest->layout == &fl_process_layout)
        return fl_rows_latest(rows, "own") >= 0 ? fl_rows_column(rows, "own")
                                                : fl_rows_anon(node, rows);
    if (latest->layout == &fl_job_layout)
        return fl_rows_column(rows, "memory");
    if (latest->layout == &fl_allocator_layout)
        return fl_rows_column(rows, "allocated");
    return latest->layout == &fl_device_layout ? fl_rows_column(rows, "used") : NULL;
}

/* CPU seconds, or the job's own counter; or NAN. */
static double count_at(const struct fl_latest *latest, const struct fl_rows *rows, size_t row)
{
    if (latest->layout == &fl_counter_layout) {
        const int64_t *values = fl_rows_column(rows, "value");
        return values ? fl_number_to_real(values[row]) : NAN;
    }
    const int64_t *user =
        fl_rows_column(rows, latest->layout == &fl_job_layout ? "cpu" : "cpu_user");
    const int64_t *system = fl_rows_column(rows, "cpu_system");
    if (!user || user[row] < 0)
        return NAN;
    return fl_seconds(user[row]) + (system ? fl_seconds(fl_max(system[row], 0)) : 0);
}

static void follow_pace(const struct fl_node *node, struct fl_latest *latest,
                        const struct fl_rows *rows, size_t count)
{
    bool steps = latest->layout == &fl_counter_layout;
    int64_t interval = fl_min(fl_max(node->interval, 0), LONGEST_WINDOW * 2);
    int64_t since = latest->until - (steps ? STEP_SPAN : fl_max(CPU_SPAN, 2 * interval));
    size_t earlier = count - (steps && count > 1); /* however slow, the last step counts */
    while (earlier && rows->times[earlier - 1] > since)
        earlier--;
    if (earlier || isnan(latest->pace.then)) {
        size_t row = earlier ? earlier - 1 : 0;
        latest->pace.then = count_at(latest, rows, row);
        /* A process that does not run gets no rows. */
        latest->pace.then_time =
            steps ? rows->times[row] : fl_max(rows->times[row], since - interval);
    }
    latest->pace.now = count_at(latest, rows, count - 1);
    int64_t last = rows->times[count - 1];
    latest->pace.now_time = steps || last >= latest->until - interval ? last : latest->until;
}

/* The last readings of what has ended are of its empty shell. */
static size_t rows_with_memory(const struct fl_latest *latest, const struct fl_rows *rows,
                               const int64_t *memory, size_t count)
{
    const int64_t *held = latest->layout == &fl_process_layout ? fl_rows_column(rows, "rss")
                          : latest->layout == &fl_job_layout   ? memory
                                                               : NULL;
    while (held && count && held[count - 1] == 0)
        count--;
    return count;
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct stream_reading *reading = context;
    struct fl_latest *latest = &reading->latest[rows->track->index];
    const struct fl_layout *layout = latest->layout;
    size_t count = rows->count;
    while (count && rows->times[count - 1] > reading->cut)
        count--;
    if (!layout || !count || strcmp(layout->name, rows->layout->name) != 0)
        return;
    if (layout == &fl_process_layout || layout == &fl_job_layout || layout == &fl_counter_layout)
        follow_pace(reading->node, latest, rows, count);
    latest->time = rows->times[count - 1];
    const int64_t *memory = memory_of(reading->node, latest, rows);
    if (!reading->node->imported_from)
        count = rows_with_memory(latest, rows, memory, count);
    for (size_t i = 0; count && i < layout->column_count; i++) {
        const int64_t *values =
            is_read(layout, i) ? fl_rows_column(rows, layout->columns[i].name) : NULL;
        latest->row[i] = values && values[count - 1] >= 0 ? values[count - 1] : FL_UNKNOWN;
    }
    if (!memory || !count)
        return;
    latest->course.bytes = memory[count - 1] >= 0 ? memory[count - 1] : FL_UNKNOWN;
    size_t first = 0; /* of those before the window, only the last still holds in it */
    while (first + 1 < count && rows->times[first + 1] <= latest->shape.begin)
        first++;
    if (rows->times[first] <= latest->shape.begin)
        latest->shape.count = 0;
    reading->failed |=
        !fl_shape_add_all(&latest->shape, rows->times + first, memory + first, count - first);
}

static void judge_course(const struct fl_present *present, int64_t moment, struct fl_latest *latest)
{
    const struct fl_shape *shape = &latest->shape;
    struct fl_course *course = &latest->course;
    if (!shape->count || course->bytes == FL_UNKNOWN)
        return;
    int64_t first = shape->points[0].time;
    int64_t width =
        fl_max((fl_min(present->to, present->downfall) - present->from) / FL_HISTORY_CELLS, 1);
    for (size_t i = 0; i < FL_HISTORY_CELLS; i++) {
        int64_t to = moment - (int64_t)(FL_HISTORY_CELLS - 1 - i) * width;
        if (to >= first && to - width <= shape->end)
            course->history[i] = fl_shape_high(shape, to - width, to);
    }
    latest->highest = fl_shape_high(shape, shape->begin, shape->end);
    if (shape->end - first < rules.least_duration)
        return;
    struct fl_climb climb;
    bool rises = fl_shape_climb(shape, shape->end, rules, &climb) && !climb.released;
    course->bytes_per_s = rises ? fl_whole(fl_climb_per_second(&climb)) : 0;
    course->rising_for = rises ? fl_climb_length(&climb) : 0;
}

static void finish(const struct fl_present *present, const struct fl_node *node,
                   struct fl_latest *latest)
{
    const struct fl_pace *pace = &latest->pace;
    if (pace->now >= pace->then && pace->now_time > pace->then_time)
        latest->per_second =
            (pace->now - pace->then) / fl_seconds(pace->now_time - pace->then_time);
    judge_course(present, fl_present_moment(present, node), latest);
    fl_shape_free(&latest->shape);
}

/* Leaves wanted only those that have had no row, and whose value may still hold. */
static bool lacks_rows(const struct reading *reading, size_t stream, int64_t searched_from)
{
    const struct fl_facts *facts = &reading->present->facts;
    bool lacking = false;
    for (size_t i = reading->first_track[stream]; i < reading->first_track[stream + 1]; i++) {
        const struct fl_latest *latest = &reading->latest[i];
        const struct fl_process_facts *process = fl_facts_process(facts, facts->run->tracks[i]);
        reading->wanted[i] = latest->layout && latest->time == FL_UNKNOWN && process &&
                             process->start < searched_from;
        lacking |= reading->wanted[i];
    }
    return lacking;
}

static int read_stream(void *context, size_t stream)
{
    const struct reading *all = context;
    const struct fl_present *present = all->present;
    struct stream_reading reading = { &present->facts.nodes[stream], all->latest, present->downfall,
                                      false };
    int64_t width = fl_max(present->to - present->from, 1);
    int64_t end = fl_or(reading.node->stream->last_time, present->to);
    struct fl_time_range range = { end - width, INT64_MAX };
    struct fl_visitor visitor = {
        .rows = take_rows,
        .context = &reading,
        .layouts = "process job host cgroup device allocator device_use counter",
        .tracks = all->wanted,
        .range = &range,
    };
    int result = fl_reader_scan_stream(present->facts.reader, stream, &visitor);
    while (!result && range.from > fl_run_begin(present->facts.run) &&
           lacks_rows(all, stream, range.from)) {
        width = fl_min(width, range.from / WIDENING + 1) * WIDENING;
        range = (struct fl_time_range){ range.from - width, range.from };
        visitor.resolution = width;
        result = fl_reader_scan_stream(present->facts.reader, stream, &visitor);
    }
    for (size_t i = all->first_track[stream]; i < all->first_track[stream + 1]; i++)
        if (all->latest[i].layout)
            finish(present, reading.node, &all->latest[i]);
    return result ? result : reading.failed ? -ENOMEM : 0;
}

static const struct fl_layout *layout_of(const struct fl_track *track)
{
    if (fl_track_is(track, "counter") &&
        strcmp(fl_attrs_text(track->attrs, "name", ""), "step") != 0)
        return NULL;
    for (size_t i = 0; i < FL_COUNT(layouts); i++)
        if (fl_track_is(track, layouts[i]->name))
            return layouts[i];
    return NULL;
}

/* With many processes or a short interval, less time is read. */
static int64_t choose_window(const struct fl_facts *facts)
{
    double rows_per_s = 0;
    for (size_t i = 0; i < facts->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        if (process->node->job && !process->node->imported_from &&
            fl_or(process->end, INT64_MAX) >=
                fl_or(process->node->stream->last_time, 0) - FL_LAST_MOMENTS)
            rows_per_s += 1 / fl_seconds(process->node->interval);
    }
    double affordable = MOST_ROWS / fmax(rows_per_s, 1) * FL_SECOND;
    return fl_max((int64_t)fmin(affordable, LONGEST_WINDOW), SHORTEST_WINDOW);
}

static void prepare(const struct reading *reading, const struct fl_track *track)
{
    const struct fl_present *present = reading->present;
    const struct fl_process_facts *process = fl_facts_process(&present->facts, track);
    struct fl_latest *latest = &reading->latest[track->index];
    int64_t end = fl_max(present->facts.run->streams[track->stream].last_time, 0);
    int64_t begin = fl_max(end - (present->to - present->from), fl_run_begin(present->facts.run));
    int64_t until =
        fl_min(process ? fl_min(fl_or(process->end, end), end) : end, present->downfall);
    int64_t born = process ? fl_max(process->start, begin) : begin;
    *latest = (struct fl_latest){
        .layout = until >= begin ? layout_of(track) : NULL,
        .time = FL_UNKNOWN,
        .until = until,
        .course = fl_no_course(),
        .per_second = NAN,
        .pace = { NAN, NAN, 0, 0 },
        .shape = { .begin = born, .end = fl_max(until, fl_saturated_sum(born, 1)) },
    };
    for (size_t i = 0; i < FL_COUNT(latest->row); i++)
        latest->row[i] = FL_UNKNOWN;
    reading->wanted[track->index] = latest->layout != NULL;
}

int fl_read_latest(struct fl_present *present, struct fl_latest *latest)
{
    const struct fl_run_info *run = present->facts.run;
    present->from = fl_max(present->to - choose_window(&present->facts), fl_run_begin(run));
    struct reading reading = { present, latest, calloc(run->track_count + 1, sizeof(bool)),
                               calloc(run->stream_count + 1, sizeof(size_t)) };
    int result = reading.wanted && reading.first_track ? 0 : -ENOMEM;
    for (size_t i = 0; i < run->track_count && !result; i++) {
        prepare(&reading, run->tracks[i]);
        reading.first_track[run->tracks[i]->stream + 1]++;
    }
    for (size_t i = 0; i < run->stream_count && !result; i++)
        reading.first_track[i + 1] += reading.first_track[i];
    result = result ? result : fl_reader_each_stream(present->facts.reader, read_stream, &reading);
    free(reading.wanted);
    free(reading.first_track);
    return result;
}
