#include "views/documents/flames/stack_times.h"

#include <stdlib.h>

#include "analysis/sample_time.h"
#include "base/array.h"
#include "base/lanes.h"

enum {
    CHAPTERS_OF_A_GROUP = 8,
    MOST_SUMS = 1 << 21, /* kept of all streams */
};

struct sums {
    struct fl_stack_sum *items;
    size_t count, capacity;
};

struct kept_stream {
    struct sums sums;
    struct group {
        size_t first;                /* of the sums */
        struct fl_time_range covers; /* the periods of its samples */
    } * groups;                      /* the last only ends the one before */
    size_t group_count, group_capacity;
};

struct fl_stack_times {
    const struct fl_facts *facts;
    struct kept_stream *streams; /* NULL until the whole job is asked for */
};

/* Of one stream. */
struct adding {
    const struct fl_facts *facts;
    struct fl_time_range range;
    struct kept_stream *kept; /* or NULL */
    struct sums *sums;
    size_t first;     /* a stack's time is added to no sum before this */
    uint32_t *places; /* by stack, and last for none: perhaps its sum */
    const struct fl_process_facts *process;
    struct fl_time_range covers;
    bool failed;
};

static struct fl_stack_sum *sum_of(struct adding *adding, const struct fl_stack *stack)
{
    struct sums *sums = adding->sums;
    uint32_t *place = &adding->places[stack ? stack->index : adding->facts->run->stack_count];
    if (*place < adding->first || *place >= sums->count || sums->items[*place].stack != stack) {
        adding->failed |= !FL_RESERVE(sums->items, sums->capacity, sums->count + 1);
        if (adding->failed)
            return NULL;
        *place = (uint32_t)sums->count++;
        sums->items[*place] = (struct fl_stack_sum){ .stack = stack };
    }
    return &sums->items[*place];
}

static void add(struct adding *adding, struct fl_stack_sum part)
{
    struct fl_stack_sum *sum = sum_of(adding, part.stack);
    if (!sum)
        return;
    sum->wall = fl_saturated_sum(sum->wall, part.wall);
    sum->cpu = fl_saturated_sum(sum->cpu, part.cpu);
}

static void take_sample(void *context, const struct fl_track *track, const struct fl_sample *sample,
                        const struct fl_stack *stack)
{
    struct adding *adding = context;
    int64_t from = fl_max(sample->time - sample->weight, adding->range.from);
    int64_t to = fl_min(sample->time, adding->range.to);
    if (to <= from)
        return;
    if (!adding->process || adding->process->track != track)
        adding->process = fl_facts_process(adding->facts, track);
    if (!adding->process)
        return;
    struct fl_time_spent spent = fl_sample_time(adding->process, sample, stack, to - from);
    adding->covers.from = fl_min(adding->covers.from, from);
    adding->covers.to = fl_max(adding->covers.to, to);
    if (!spent.idle)
        add(adding, (struct fl_stack_sum){ stack, to - from, spent.running });
}

static bool begin_group(void *context, size_t stream, size_t chapter)
{
    (void)stream;
    struct adding *adding = context;
    struct kept_stream *kept = adding->kept;
    size_t group = chapter / CHAPTERS_OF_A_GROUP;
    if (chapter % CHAPTERS_OF_A_GROUP || group != kept->group_count)
        return group < kept->group_count;
    if (kept->sums.count > MOST_SUMS / adding->facts->node_count ||
        !FL_RESERVE(kept->groups, kept->group_capacity, group + 1))
        return false;
    if (group)
        kept->groups[group - 1].covers = adding->covers;
    adding->first = kept->groups[kept->group_count++].first = kept->sums.count;
    adding->covers = (struct fl_time_range){ INT64_MAX, INT64_MIN };
    return true;
}

static bool use_group(void *context, size_t stream, size_t chapter)
{
    (void)stream;
    struct adding *adding = context;
    const struct kept_stream *kept = adding->kept;
    if (!kept || chapter / CHAPTERS_OF_A_GROUP + 1 >= kept->group_count)
        return true;
    const struct group *group = &kept->groups[chapter / CHAPTERS_OF_A_GROUP];
    if (group->covers.from < adding->range.from || group->covers.to > adding->range.to)
        return true;
    for (size_t i = group->first; chapter % CHAPTERS_OF_A_GROUP == 0 && i < group[1].first; i++)
        add(adding, kept->sums.items[i]);
    return false;
}

static int64_t resolution_at(const void *context, size_t stream, struct fl_time_range when)
{
    (void)stream;
    return fl_resolution_for_sums(*(const struct fl_time_range *)context, when);
}

struct question {
    struct fl_stack_times *times;
    struct fl_time_range range;
    const bool *tracks;
    struct sums *by_stream; /* NULL while the groups are being read */
    uint32_t *places[FL_MAX_LANES];
};

static int read_stream(void *context, size_t stream)
{
    struct question *question = context;
    const struct fl_facts *facts = question->times->facts;
    const struct fl_stream_info *info = &facts->run->streams[stream];
    uint32_t **places = &question->places[fl_lane()];
    if (!*places && !(*places = calloc(facts->run->stack_count + 1, sizeof **places)))
        return -ENOMEM;
    struct kept_stream *kept = question->tracks ? NULL : &question->times->streams[stream];
    struct sums *sums = question->by_stream ? &question->by_stream[stream] : &kept->sums;
    struct adding adding = { facts, question->range, kept, sums, .places = *places };
    int64_t longest = FL_LONGEST_WEIGHT +
                      (info->thinned_until >= question->range.to ? info->thinned_resolution : 0);
    struct fl_time_range read = { question->range.from,
                                  fl_saturated_sum(question->range.to, longest) };
    struct fl_visitor visitor = { .sample = take_sample,
                                  .context = &adding,
                                  .tracks = question->tracks,
                                  .range = &read,
                                  .fineness = { resolution_at, &question->range },
                                  .reads_chapter = question->by_stream ? use_group : begin_group };
    int result = fl_reader_scan_stream(facts->reader, stream, &visitor);
    return !result && adding.failed ? -ENOMEM : result;
}

static int ask(struct question question)
{
    int result = fl_reader_each_stream(question.times->facts->reader, read_stream, &question);
    for (size_t i = 0; i < FL_MAX_LANES; i++)
        free(question.places[i]);
    return result;
}

struct fl_stack_times *fl_stack_times_begin(const struct fl_facts *facts)
{
    struct fl_stack_times *times = malloc(sizeof *times);
    if (times)
        *times = (struct fl_stack_times){ facts, NULL };
    return times;
}

static void forget_streams(struct fl_stack_times *times)
{
    for (size_t i = 0; times->streams && i < times->facts->node_count; i++) {
        free(times->streams[i].sums.items);
        free(times->streams[i].groups);
    }
    free(times->streams);
    times->streams = NULL;
}

void fl_stack_times_free(struct fl_stack_times *times)
{
    if (times)
        forget_streams(times);
    free(times);
}

static int keep_groups(struct fl_stack_times *times)
{
    times->streams = calloc(times->facts->node_count + 1, sizeof *times->streams);
    struct question all = { times, .range = { -INT64_MAX, INT64_MAX } };
    int result = times->streams ? ask(all) : -ENOMEM;
    if (result)
        forget_streams(times);
    return result;
}

int fl_stack_times_read(struct fl_stack_times *times, struct fl_time_range range,
                        const bool *tracks,
                        void (*take)(void *context, const struct fl_stack_sum *sum), void *context)
{
    size_t count = times->facts->node_count;
    struct sums *by_stream = calloc(count + 1, sizeof *by_stream);
    if (!by_stream)
        return -ENOMEM;
    int result = tracks || times->streams ? 0 : keep_groups(times);
    if (!result)
        result = ask((struct question){ times, range, tracks, .by_stream = by_stream });
    for (size_t i = 0; i < count; i++) {
        for (size_t at = 0; at < by_stream[i].count && !result; at++)
            take(context, &by_stream[i].items[at]);
        free(by_stream[i].items);
    }
    free(by_stream);
    return result;
}
