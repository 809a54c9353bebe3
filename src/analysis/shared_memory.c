/* The finding "shared_memory": segments and files in memory that keep growing, fill /dev/shm or
 * fill the job's limit. They outlive their process, and no heap profile shows them. */
#include <signal.h>
#include <string.h>

#include "analysis/analysis.h"
#include "analysis/heap.h"
#include "analysis/shape_reader.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/whole.h"

/* A DataLoader's queue of batches swings by less than this from one step to the next. */
#define LEAST_GAIN (24 * FL_MIB)
#define NEARLY_FULL 0.9
/* Containers get this much by default, and a job fills it between two samples. */
#define SMALL_SHM FL_GIB
/* Steady growth by one part in so many of the limit is why it was reached. */
#define CAUSE_PARTS 8
#define MOST_HOSTS FL_MAX_REPEATED_FINDINGS
#define NO_SPACE "No space left on device"

enum {
    OF_JOB,
    OF_HOST,
    SHAPES
};

struct trouble {
    enum {
        NONE,
        FILLED_SHM,
        FILLED_LIMIT,
        GROWS
    } kind;
    enum fl_confidence confidence;
    int64_t bytes;
    bool climbing, in_shm;
    struct fl_climb climb;
    const struct fl_process_facts *process; /* or NULL */
    struct fl_site_change mapped;           /* its site may be NULL */
};

static const struct fl_process_facts *first_bus_error(const struct fl_facts *facts,
                                                      const struct fl_node *node)
{
    const struct fl_process_facts *first = NULL;
    for (size_t i = node->first_process; i < node->first_process + node->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        if (process->signal == SIGBUS && (!first || process->end < first->end))
            first = process;
    }
    return first;
}

/* In PyTorch's and NCCL's words, or a program's own that names the folder. */
static bool complained(const struct fl_facts *facts)
{
    return fl_facts_last_said(facts, "insufficient shared memory") ||
           fl_facts_last_said(facts, "out of shared memory") ||
           (fl_facts_last_said(facts, NO_SPACE) &&
            (fl_facts_last_said(facts, "/dev/shm") || fl_facts_last_said(facts, "shared memory") ||
             fl_facts_last_said(facts, "</torch_")));
}

/* What a process can have put there: by mapping it, or by writing what reached no disk. */
static int64_t part_of(const struct fl_process_facts *process)
{
    return fl_max(process->peak_shmem, process->written_to_memory);
}

static const struct fl_process_facts *main_maker(const struct fl_facts *facts,
                                                 const struct fl_node *node, int64_t bytes)
{
    const struct fl_process_facts *most = NULL;
    for (size_t i = node->first_process; i < node->first_process + node->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        if (part_of(process) >= (most ? part_of(most) : bytes / 16))
            most = process;
    }
    return most;
}

/* Other jobs use /dev/shm too. */
static bool accounts_for(const struct fl_facts *facts, const struct fl_node *node, int64_t bytes)
{
    double made = 0;
    for (size_t i = node->first_process; i < node->first_process + node->process_count; i++)
        made += (double)fl_max(facts->processes[i].written_to_memory, 0);
    return made >= NEARLY_FULL * (double)bytes && made <= 2 * (double)bytes;
}

static struct fl_finding *kill_on(struct fl_analysis *analysis, const struct fl_node *node)
{
    for (size_t i = 0; i < analysis->finding_count; i++) {
        struct fl_finding *finding = &analysis->findings[i];
        if (finding->node == node && !finding->minor && strcmp(finding->kind, "oom_kill") == 0)
            return finding;
    }
    return NULL;
}

/* Samples that catch a process as it is being emptied say nothing of the growth before. */
static int64_t last_whole_sample(const struct fl_finding *kill, const struct fl_shape *shape)
{
    if (!kill || !kill->process)
        return shape->end;
    int64_t death = fl_or(kill->process->dying, fl_or(kill->process->end, shape->end));
    return fl_min(shape->end, fl_max(death - 2 * fl_max(kill->node->interval, 0), shape->begin));
}

static struct trouble diagnose(struct fl_analysis *analysis, const struct fl_node *node,
                               const struct fl_shape *job, const struct fl_shape *host)
{
    const struct fl_facts *facts = &analysis->facts;
    struct fl_climb_rules rules = { LEAST_GAIN, FL_SECOND, .least_steps = 4 };
    struct trouble trouble = { .confidence = FL_HIGH, .bytes = node->peak_shmem };
    struct fl_climb in_shm;
    const struct fl_finding *kill = kill_on(analysis, node);
    trouble.in_shm = fl_shape_climb(host, host->end, rules, &in_shm);
    trouble.climbing = fl_shape_climb(job, last_whole_sample(kill, job), rules, &trouble.climb);
    if (!trouble.climbing && trouble.in_shm && accounts_for(facts, node, in_shm.gain)) {
        trouble = (struct trouble){
            .confidence = FL_MEDIUM, .climbing = true, .in_shm = true, .climb = in_shm
        };
    }
    bool full =
        node->shm_size > 0 && (double)node->shm_peak >= NEARLY_FULL * (double)node->shm_size;
    bool bus_error = first_bus_error(facts, node),
         small = node->shm_size > 0 && node->shm_size <= SMALL_SHM;
    bool failed = analysis->exit_code != 0 && analysis->status != FL_RUNNING;
    int64_t added = node->shm_peak - node->shm_first;
    if ((failed && (complained(facts) || (bus_error && small && added > 0))) ||
        (full && (bus_error || added >= node->shm_size / 2))) {
        trouble.kind = FILLED_SHM;
        trouble.confidence = full ? FL_HIGH : FL_MEDIUM;
        trouble.bytes = fl_max(added, trouble.bytes);
    } else if (kill && node->limit > 0 &&
               (trouble.bytes >= node->limit / 2 ||
                (trouble.climbing && trouble.climb.gain >= node->limit / CAUSE_PARTS))) {
        trouble.kind = FILLED_LIMIT;
    } else if (trouble.climbing) {
        trouble.kind = GROWS;
    }
    trouble.bytes = trouble.climbing ? trouble.climb.gain : fl_max(trouble.bytes, 0);
    trouble.process = main_maker(facts, node, trouble.bytes);
    return trouble;
}

/* The site whose mappings grew most, if they are much of it. */
static int find_site(struct trouble *trouble, const struct fl_facts *facts,
                     const struct fl_node *node)
{
    struct fl_heap before = { 0 }, after = { 0 };
    int64_t from = trouble->climbing ? trouble->climb.from : 0, most = trouble->bytes / 16;
    int result = fl_heap_between(&before, facts, node, from, from);
    if (!result)
        result = fl_heap_between(&after, facts, node, from, INT64_MAX);
    for (size_t i = 0; i < after.site_count && !result; i++) {
        const struct fl_site *site = after.sites[i].site;
        const struct fl_process_facts *process = fl_facts_process(facts, site->track);
        if (site->kind != FL_HEAP_SHARED || !process || process->node != node)
            continue;
        int64_t gain = after.sites[i].holding.bytes;
        for (size_t j = 0; j < before.site_count; j++)
            gain -= before.sites[j].site == site ? before.sites[j].holding.bytes : 0;
        if (gain > most) {
            most = gain;
            trouble->process = process;
            trouble->mapped = after.sites[i];
        }
    }
    fl_heap_free(&before);
    fl_heap_free(&after);
    return result;
}

/* It climbs while it is being filled, but can't outgrow its size. */
static bool is_one_segment(const struct trouble *trouble)
{
    const struct fl_holding *holding = &trouble->mapped.holding;
    return holding->blocks == 1 && holding->bytes >= trouble->bytes / 2;
}

/* Without a limit to show that the cgroup is the job's, growth that none of its processes had a
 * hand in is a neighbour's. */
static bool is_harmless(const struct trouble *trouble, const struct fl_node *node)
{
    return trouble->kind == GROWS &&
           (is_one_segment(trouble) || (!trouble->process && node->limit <= 0));
}

static int64_t time_to_limit(const struct fl_node *node, const struct trouble *trouble)
{
    int64_t room = fl_or(node->limit, node->host_total) - fl_or(node->peak, 0);
    if (trouble->in_shm && node->shm_size > 0)
        room = fl_min(room, node->shm_size - node->shm_peak);
    if (trouble->kind != GROWS || room <= 0)
        return FL_UNKNOWN;
    double seconds = (double)room / fl_climb_per_second(&trouble->climb);
    return seconds < 1e9 ? (int64_t)(seconds * FL_SECOND) : FL_UNKNOWN;
}

static const char *advice_for(const struct fl_finding *finding, const struct trouble *trouble)
{
    bool piles_up = trouble->climbing && !is_one_segment(trouble);
    for (const struct fl_stack *at = finding->stack; at && piles_up; at = at->caller)
        if (at->frame->location_count && strstr(at->frame->locations->file, "/data/dataloader.py"))
            return "The job keeps the batches that come from its DataLoader's workers, or slices "
                   "of them. Let each go after its step, and keep only a small clone() or item().";
    if (piles_up && trouble->kind == FILLED_SHM)
        return "Close and unlink each segment or file when it is done with. If all are needed, "
               "give it a larger /dev/shm (docker --shm-size; an emptyDir in Kubernetes).";
    if (piles_up)
        return "Close and unlink each segment or file when it is done with. What is left in "
               "/dev/shm stays after the job.";
    if (trouble->kind == FILLED_SHM)
        return "Give it a larger /dev/shm (docker --shm-size; an emptyDir of medium Memory in "
               "Kubernetes), or use fewer DataLoader workers or a lower prefetch_factor.";
    return "Shared memory and files in a tmpfs count against the limit: write them to a disk, or "
           "request more memory.";
}

static bool uses_gpu(const struct fl_facts *facts, const struct fl_node *node)
{
    for (size_t i = 0; i < facts->gpus.count; i++)
        if (facts->gpus.items[i].node == node && facts->gpus.items[i].use >= FL_GPU_PERHAPS)
            return true;
    return false;
}

static void describe(struct fl_finding *finding, const struct fl_facts *facts,
                     const struct trouble *trouble)
{
    const struct fl_node *node = finding->node;
    if (trouble->kind == FILLED_SHM)
        fl_buffer_printf(&finding->headline, "%s/dev/shm (%s) is full",
                         trouble->confidence == FL_HIGH ? "" : "likely ",
                         fl_size(node->shm_size).text);
    else
        fl_buffer_puts(&finding->headline, trouble->kind == GROWS
                                               ? "its shared memory keeps growing"
                                               : "shared memory filled its limit");
    struct fl_buffer *cause = fl_add_detail(finding, "cause");
    if (finding->process)
        fl_name_process(cause, facts, finding->process);
    else
        fl_buffer_puts(cause, "the job");
    if (trouble->climbing)
        fl_buffer_printf(cause, " added %s of shared memory in %s (%s/s)",
                         fl_size(finding->bytes).text,
                         fl_duration(trouble->climb.to - trouble->climb.from).text,
                         fl_size(finding->bytes_per_s).text);
    else
        fl_buffer_printf(cause, " was last seen with %s of shared memory",
                         fl_size(finding->bytes).text);
    if (finding->stack) {
        fl_buffer_puts(cause, ", mapped at ");
        fl_name_place(cause, &finding->place);
    }
    int64_t left = time_to_limit(node, trouble);
    if (left != FL_UNKNOWN)
        fl_buffer_printf(cause, "; there is room for %s more", fl_duration(left).text);
    fl_buffer_printf(&finding->summary, "%s: %s", fl_buffer_text(&finding->headline),
                     fl_buffer_text(cause));
    fl_buffer_puts(&finding->advice, advice_for(finding, trouble));
    if (trouble->kind != FILLED_SHM && !trouble->in_shm && uses_gpu(facts, node))
        fl_buffer_puts(&finding->advice, " Pinned memory (pin_memory, cudaHostAlloc) can count as "
                                         "shared too: let go of it, or pin less.");
    fl_add_evidence(finding, FL_ATTRS(FL_NUMBER("shm_size_bytes", node->shm_size),
                                      FL_NUMBER("shm_used_bytes", node->shm_peak),
                                      FL_NUMBER("limit_bytes", node->limit),
                                      FL_TIME("time_to_limit_s", left)));
}

/* The kill was explained without a look at shared mappings. A larger cause stands. */
static void explain_kill(struct fl_analysis *analysis, struct fl_finding *shared)
{
    struct fl_finding *kill = kill_on(analysis, shared->node);
    if (!shared->process || shared->process->peak_shmem < shared->bytes / 2)
        return; /* files that nobody maps are known to it */
    for (const struct fl_finding *other = analysis->findings; other < shared; other++)
        if (other->told && other->bytes >= shared->bytes)
            return;
    for (struct fl_finding *other = analysis->findings; other < shared; other++)
        other->told = false;
    shared->told = true;
    fl_replace_cause(kill, shared);
}

static void add(struct fl_analysis *analysis, const struct fl_node *node,
                const struct trouble *trouble)
{
    const struct fl_facts *facts = &analysis->facts;
    struct fl_finding *finding = fl_add_finding(analysis, "shared_memory", trouble->confidence);
    if (!finding)
        return;
    finding->node = node;
    finding->explains_crash = trouble->kind == FILLED_SHM;
    finding->bytes = trouble->bytes;
    if (trouble->climbing)
        finding->bytes_per_s = fl_whole(fl_climb_per_second(&trouble->climb));
    finding->process = trouble->process ? trouble->process : first_bus_error(facts, node);
    const struct fl_site *site = trouble->mapped.site;
    if (site) {
        finding->stack = site->stack;
        finding->place = fl_blame(site->stack);
        finding->scope = site->scope ? site->scope->name : NULL;
    }
    describe(finding, facts, trouble);
    if (trouble->kind == FILLED_SHM)
        fl_point_to_failure(analysis, finding, NO_SPACE, SIGBUS);
    else if (trouble->kind == FILLED_LIMIT && trouble->climbing)
        explain_kill(analysis, finding);
}

int fl_find_shared_memory(struct fl_analysis *analysis)
{
    const struct fl_facts *facts = &analysis->facts;
    int result = 0;
    for (size_t i = 0, told = 0; i < facts->node_count && told < MOST_HOSTS && !result; i++) {
        const struct fl_node *node = &facts->nodes[i];
        struct fl_wanted_shape wanted[SHAPES] = {
            [OF_JOB] = { node->job, .column = "shmem" },
            [OF_HOST] = { node->host, .column = "shm_used" },
        };
        if (fl_max(node->peak_shmem, node->shm_peak - node->shm_first) >= LEAST_GAIN)
            result = fl_shapes_read(facts, wanted, SHAPES);
        struct trouble trouble =
            diagnose(analysis, node, &wanted[OF_JOB].shape, &wanted[OF_HOST].shape);
        if (!result && trouble.kind != NONE)
            result = find_site(&trouble, facts, node);
        if (!result && trouble.kind != NONE && !is_harmless(&trouble, node)) {
            add(analysis, node, &trouble);
            told++;
        }
        fl_shapes_free(wanted, SHAPES);
    }
    return result;
}
