#include "views/present/present.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "views/present/outlook.h"

/* After this, or a few intervals, a GPU's reading says nothing more: its driver may have hung. */
#define LONGEST_HOLD (15 * FL_SECOND)
#define HELD_INTERVALS 3

struct gathering {
    struct fl_present *present;
    const struct fl_latest *latest;
};

static struct fl_party blank(const struct fl_node *node)
{
    struct fl_party party = { .node = node, .memory = fl_no_course() };
    party.room = FL_UNKNOWN;
    party.outlook.time_left = party.limit = party.rss = party.processes = party.cpu = FL_UNKNOWN;
    party.gpu_memory = party.stalled_for = party.host_total = party.host_available = FL_UNKNOWN;
    party.cores = party.step = party.steps_per_s = NAN;
    for (size_t i = 0; i < FL_DEVICE_COLUMNS; i++)
        party.device[i] = FL_UNKNOWN;
    return party;
}

static struct fl_party from_series(const struct fl_node *node, const struct fl_latest *latest)
{
    struct fl_party party = blank(node);
    party.memory = latest->course;
    party.cores = latest->per_second;
    if (latest->pace.now * FL_SECOND < (double)INT64_MAX)
        party.cpu = (int64_t)(latest->pace.now * FL_SECOND);
    return party;
}

static void add_party(struct fl_party *sum, const struct fl_party *part)
{
    fl_add_course(&sum->memory, &part->memory);
    sum->processes = fl_known_sum(sum->processes, part->processes);
    sum->cpu = fl_known_sum(sum->cpu, part->cpu);
    sum->gpu_memory = fl_known_sum(sum->gpu_memory, part->gpu_memory);
    if (!isnan(part->cores))
        sum->cores = isnan(sum->cores) ? part->cores : sum->cores + part->cores;
    if (isnan(sum->step)) {
        sum->step = part->step;
        sum->steps_per_s = part->steps_per_s;
    }
}

/* When the run is over, its present is its last moment. */
static bool is_current(const struct fl_present *present, const struct fl_node *node, int64_t end)
{
    if (present->live)
        return node->stream->state == FL_STREAM_GROWING && end == FL_UNKNOWN;
    return end == FL_UNKNOWN || end >= fl_present_moment(present, node) - FL_LAST_MOMENTS;
}

/* Silences are noted long before they are unusual. */
static bool was_warned_of(const struct fl_alert_log *log, const struct fl_silence_facts *silence)
{
    for (const struct fl_alert *alert = log->items; alert < log->items + log->count; alert++)
        if (alert->job == silence->job && alert->time >= silence->since &&
            strcmp(alert->kind, "stall") == 0)
            return true;
    return false;
}

static int64_t stalled_for(const struct fl_present *present, const struct fl_node *node)
{
    const struct fl_alert_log *log = &present->facts.alerts;
    for (size_t i = 0; i < log->silence_count; i++) {
        const struct fl_silence_facts *silence = &log->silences[i];
        if (silence->job == node->job && silence->until == FL_UNKNOWN &&
            was_warned_of(log, silence))
            return fl_max(node->stream->last_time, silence->since) - silence->since;
    }
    return node->imported_from ? FL_UNKNOWN : 0;
}

static struct fl_party read_node(const struct gathering *gathering, const struct fl_node *node)
{
    const struct fl_latest *job = &gathering->latest[node->job->index];
    struct fl_party party = from_series(node, job);
    party.current = is_current(gathering->present, node, FL_UNKNOWN);
    party.processes = job->row[FL_JOB_PROCESSES];
    party.stalled_for = stalled_for(gathering->present, node);
    if (node->host) {
        party.host_total = gathering->latest[node->host->index].row[FL_HOST_TOTAL];
        party.host_available = gathering->latest[node->host->index].row[FL_HOST_AVAILABLE];
    }
    return party;
}

/* Two tools on one host most likely watched the same processes. */
static bool adds_to(const struct fl_party *host, const struct fl_party *part)
{
    const char *first = host->node->imported_from, *tool = part->node->imported_from;
    return part->current && (first && tool ? strcmp(first, tool) == 0 : first == tool);
}

static void gather_host(const struct gathering *gathering, size_t index)
{
    struct fl_present *present = gathering->present;
    struct fl_party *host = &present->hosts.items[index];
    *host = blank(NULL);
    for (const struct fl_stream_info *each = present->facts.run->hosts[index]; each;
         each = each->next_on_host) {
        const struct fl_node *node = fl_node_of(&present->facts, each);
        if (!node->job || node->successor)
            continue;
        struct fl_party part = read_node(gathering, node);
        if (!host->node || (part.current && !host->current) ||
            (host->memory.bytes == FL_UNKNOWN && part.current))
            *host = part;
        else if (adds_to(host, &part))
            add_party(host, &part);
    }
    if (host->node)
        fl_judge_host(present, gathering->latest, host);
}

static void share_outlook(const struct fl_present *present, struct fl_party *party)
{
    if (party->current && party->memory.bytes_per_s > 0)
        party->outlook = present->hosts.items[party->node->stream->host].outlook;
}

/* The main thread's, or else the one that entered a scope last. */
static bool says_more(const struct fl_track *track, const struct fl_party *party)
{
    const struct fl_track *other = party->scopes;
    int64_t pid = party->process->pid;
    if (!other || fl_attrs_number(track->attrs, "tid") == pid)
        return true;
    return fl_attrs_number(other->attrs, "tid") != pid &&
           track->open[track->open_count - 1].begin > other->open[other->open_count - 1].begin;
}

static void gather_processes(const struct gathering *gathering)
{
    struct fl_present *present = gathering->present;
    const struct fl_facts *facts = &present->facts;
    for (size_t i = 0; i < facts->process_count; i++) {
        struct fl_process_facts *process = &facts->processes[i];
        const struct fl_latest *latest = &gathering->latest[process->track->index];
        struct fl_party *party = &present->processes.items[i];
        *party = from_series(process->node, latest);
        party->process = process;
        party->current = !process->continued && is_current(present, process->node, process->end);
        party->rss = latest->row[FL_PROCESS_RSS];
        party->processes = 1;
        share_outlook(present, party);
        process->peak_rss = fl_max(process->peak_rss, party->rss); /* finds a rank's main one */
    }
    for (size_t i = 0; i < facts->run->track_count; i++) {
        const struct fl_track *track = facts->run->tracks[i];
        const struct fl_process_facts *process = fl_facts_process(facts, track);
        if (!process)
            continue;
        struct fl_party *party = &present->processes.items[process - facts->processes];
        if (track->open_count && says_more(track, party))
            party->scopes = track;
        if (gathering->latest[i].layout == &fl_counter_layout) {
            party->step = gathering->latest[i].pace.now;
            party->steps_per_s = gathering->latest[i].per_second;
        }
    }
}

static void gather_share(const struct gathering *gathering, const struct fl_gpu_holder *holder,
                         struct fl_party *gpu)
{
    struct fl_present *present = gathering->present;
    struct fl_party *owner = &present->processes.items[holder->process - present->facts.processes];
    if (!owner->current)
        return;
    struct fl_share *share = &present->shares[present->share_count++];
    share->holder = holder;
    share->used =
        holder->use ? gathering->latest[holder->use->index].row[FL_DEVICE_USE_USED] : FL_UNKNOWN;
    for (size_t i = 0; i < FL_ALLOCATOR_COLUMNS; i++)
        share->allocator[i] =
            holder->allocator ? gathering->latest[holder->allocator->index].row[i] : FL_UNKNOWN;
    int64_t held = fl_or(share->used, fl_max(share->allocator[FL_ALLOCATOR_RESERVED],
                                             share->allocator[FL_ALLOCATOR_ALLOCATED]));
    owner->gpu_memory = fl_known_sum(owner->gpu_memory, held);
    gpu->gpu_memory = fl_known_sum(gpu->gpu_memory, held);
}

static void gather_gpu(const struct gathering *gathering, const struct fl_gpu *gpu)
{
    struct fl_present *present = gathering->present;
    struct fl_party *party = &present->gpus.items[present->gpus.count++];
    const struct fl_latest *latest = gpu->device ? &gathering->latest[gpu->device->index] : NULL;
    *party = blank(gpu->node);
    party->gpu = gpu;
    party->current = is_current(present, gpu->node, FL_UNKNOWN);
    int64_t hold =
        fl_max(LONGEST_HOLD, HELD_INTERVALS * fl_min(gpu->node->interval, INT64_MAX / 8));
    party->unread = latest && !gpu->node->imported_from && latest->time < latest->until - hold;
    if (latest && !party->unread) {
        party->memory = latest->course;
        memcpy(party->device, latest->row, sizeof party->device);
    }
    for (const struct fl_gpu_holder *holder = gpu->holders; holder; holder = holder->next)
        gather_share(gathering, holder, party);
    party->gpu_memory = fl_or(party->gpu_memory, party->device[FL_DEVICE_JOB]);
    fl_judge_gpu(present, gathering->latest, party);
}

static void gather_rank(struct fl_present *present, const struct fl_rank_facts *rank)
{
    const struct fl_party *processes = present->processes.items;
    struct fl_party *party = &present->ranks.items[present->ranks.count++];
    /* Its first program may have made way for another. */
    const struct fl_party *main = &processes[rank->main - present->facts.processes];
    bool failed = rank->main->signal > 0 || rank->main->exit_code > 0;
    for (size_t i = 0; i < rank->member_count && !failed; i++) {
        const struct fl_party *member = &processes[rank->members[i] - present->facts.processes];
        if (member->current &&
            (!main->current || (!main->process->probed && member->process->probed)))
            main = member;
    }
    *party = *main;
    for (size_t i = 0; i < rank->member_count; i++) {
        const struct fl_party *member = &processes[rank->members[i] - present->facts.processes];
        if (member != main && member->current && main->current)
            add_party(party, member);
    }
    share_outlook(present, party);
}

static void take_mark(void *context, const struct fl_mark *mark)
{
    struct fl_present *present = context;
    fl_alert_log_take(&present->facts.alerts, mark);
    for (size_t i = 0; strcmp(mark->name, "alert") == 0 && i < FL_COUNT(present->alert_counts); i++)
        present->alert_counts[i].count +=
            strcmp(fl_attrs_text(mark->attrs, "kind", ""), present->alert_counts[i].kind) == 0;
}

static void take_line(void *context, const struct fl_line *line)
{
    fl_facts_keep_line(&((struct fl_present *)context)->facts, line);
}

/* Until now, a host's or process's party was at its index. */
static void keep_those_of_interest(const struct gathering *gathering)
{
    struct fl_present *present = gathering->present;
    struct fl_parties *hosts = &present->hosts, *processes = &present->processes;
    for (size_t i = 0; i < present->facts.run->host_count; i++)
        if (hosts->items[i].node)
            hosts->items[hosts->count++] = hosts->items[i];
    for (size_t i = 0; i < present->facts.process_count; i++) {
        const struct fl_process_facts *process = processes->items[i].process;
        bool recent = gathering->latest[process->track->index].layout && !process->continued;
        bool notable = process->signal > 0 || process == process->node->root ||
                       (!present->live && processes->items[i].rss > 0);
        if (processes->items[i].current || (recent && notable))
            processes->items[processes->count++] = processes->items[i];
    }
}

static int gather(const struct gathering *gathering)
{
    struct fl_present *present = gathering->present;
    struct fl_facts *facts = &present->facts;
    present->hosts.items = calloc(facts->run->host_count + 1, sizeof(struct fl_party));
    present->processes.items = calloc(facts->process_count + 1, sizeof(struct fl_party));
    present->ranks.items = calloc(facts->process_count + 1, sizeof(struct fl_party));
    present->gpus.items = calloc(facts->gpus.count + 1, sizeof(struct fl_party));
    present->shares = calloc(facts->gpus.holder_count + 1, sizeof *present->shares);
    if (!present->hosts.items || !present->processes.items || !present->ranks.items ||
        !present->gpus.items || !present->shares)
        return -ENOMEM;
    for (size_t i = 0; i < facts->run->host_count; i++)
        gather_host(gathering, i);
    gather_processes(gathering);
    for (size_t i = 0; i < facts->gpus.count; i++)
        gather_gpu(gathering, &facts->gpus.items[i]);
    int result = fl_ranks_gather(&facts->ranks, facts);
    if (!result && facts->ranks.attempt_count) {
        const struct fl_attempt *last = &facts->ranks.attempts[facts->ranks.attempt_count - 1];
        for (size_t i = 0; i < last->count; i++)
            gather_rank(present, &last->ranks[i]);
    }
    keep_those_of_interest(gathering);
    return result;
}

int fl_present_read(struct fl_present *present, struct fl_reader *reader)
{
    const struct fl_run_info *run = fl_reader_info(reader);
    *present = (struct fl_present){
        .live = fl_run_is_live(run),
        .to = fl_run_begin(run),
        .alert_counts = { { "trend", 0 },
                          { "warning", 0 },
                          { "critical", 0 },
                          { "stall", 0 },
                          { "resumed", 0 },
                          { "gpu_trend", 0 },
                          { "gpu_fault", 0 } },
    };
    for (size_t i = 0; i < run->stream_count; i++)
        present->to = fl_max(present->to, run->streams[i].last_time);
    struct fl_latest *latest = calloc(run->track_count + 1, sizeof *latest);
    struct fl_visitor notes = {
        .mark = take_mark, .line = take_line, .context = present, .last_lines = FL_LAST_LINES
    };
    int result = latest ? fl_facts_begin(&present->facts, reader) : -ENOMEM;
    result = result ? result : fl_join_streams(&present->facts);
    if (!result)
        present->downfall = fl_find_downfall(present);
    result = result ? result : fl_read_latest(present, latest);
    result = result ? result : fl_reader_scan(reader, &notes);
    result = result ? result : gather(&(struct gathering){ present, latest });
    free(latest);
    return result;
}

void fl_present_free(struct fl_present *present)
{
    fl_facts_free(&present->facts);
    free(present->hosts.items);
    free(present->ranks.items);
    free(present->processes.items);
    free(present->gpus.items);
    free(present->shares);
}
