/* When a finding happened, and which chart shows it. */
#include "base/clock.h"
#include "views/series/series.h"

#define ALIKE 0.6 /* of the growth that a finding is about */
#define LONGEST_LEAD (600 * FL_SECOND)

/* The kinds of chart that show a kind of finding, the best first. With a GPU, and without. */
static const struct {
    const char *finding, *with_gpu, *without;
} subjects[] = {
    { "gpu_oom", "gpu_memory", "gpu_memory" },
    { "gap", "gpu_memory", "gpu_memory" },
    { "leak", "gpu_memory", "memory" },
    { "first_cause", "gpu_memory", "memory" },
    { "fragmentation", "gpu_memory", "heap" },
    { "gpu_fault", "gpu_use", "gpu_use" },
    { "gpu_idle", "gpu_use", "gpu_use" },
    { "throttling", "gpu_clock", "gpu_clock" },
    { "hang", "cpu", "cpu" },
    { "straggler", "cpu", "cpu" },
    { "time_limit", "cpu", "cpu" },
    { "preempted", "cpu", "cpu" },
    { "shared_memory", "shared_memory", "shared_memory" },
    { "descriptors", "resource", "resource" },
    { "thrashing", "pressure", "pressure" },
};

static struct fl_attrs evidence_of(const struct fl_finding *finding)
{
    return (struct fl_attrs){ finding->evidence, finding->evidence_count };
}

const struct fl_gpu *fl_finding_gpu(const struct fl_facts *facts, const struct fl_finding *finding)
{
    const char *uuid = fl_attrs_text(evidence_of(finding), "uuid", NULL);
    int64_t index = fl_attrs_number(evidence_of(finding), "gpu");
    bool in_gpu = strcmp(fl_attrs_text(evidence_of(finding), "memory", ""), "gpu") == 0 ||
                  strcmp(finding->kind, "gpu_oom") == 0 || strcmp(finding->kind, "gap") == 0;
    const struct fl_node *node = finding->process ? finding->process->node : finding->node;
    const struct fl_gpu *best = NULL;
    if (!node || !facts->gpus.count || (!uuid && index == FL_UNKNOWN && !in_gpu))
        return NULL;
    for (const struct fl_gpu *gpu = fl_first_gpu_on_host(&facts->gpus, node); gpu;
         gpu = gpu->next_on_host) {
        if (uuid && gpu->uuid && strcmp(uuid, gpu->uuid) == 0)
            return gpu;
        if (index != FL_UNKNOWN && gpu->index != index)
            continue;
        for (const struct fl_gpu_holder *holder = gpu->holders; holder; holder = holder->next)
            if (finding->process && holder->process == finding->process)
                best = gpu;
        best = best || index == FL_UNKNOWN ? best : gpu;
    }
    return best;
}

/* How well a series shows whom a finding is about; 0 if it is about others. */
static int closeness(const struct fl_topic *of, const struct fl_finding *finding,
                     const struct fl_gpu *gpu)
{
    const struct fl_process_facts *process = finding->process;
    if (of->gpu)
        return !gpu ? 1 : of->gpu == gpu ? 5 : 0;
    if (of->process)
        return of->process == process ? 3 : 0;
    if (of->rank)
        return process && process->rank == of->rank->rank ? 4 : 0;
    if (of->node && finding->node)
        return of->node->stream->host == finding->node->stream->host ? 2 : 0;
    return 1;
}

static const struct fl_chart *best_chart(const struct fl_catalogue *catalogue, const char *kind,
                                         const struct fl_finding *finding, const struct fl_gpu *gpu)
{
    /* A kill is seen against the limit, whoever caused it, and who grew first among the others. */
    bool killed = strcmp(finding->kind, "oom_kill") == 0;
    bool race = strcmp(finding->kind, "first_cause") == 0;
    const struct fl_chart *best = NULL;
    int most = 0;
    for (const struct fl_chart *chart = catalogue->charts; chart; chart = chart->next)
        for (size_t i = 0; i < chart->series.count && strcmp(chart->kind, kind) == 0; i++) {
            int close = closeness(&chart->series.items[i]->of, finding, gpu);
            close += close && killed && chart->limit_count ? 4 : 0;
            close += close && gpu && (chart->crowd != NULL) == race;
            best = close > most ? chart : best;
            most = close > most ? close : most;
        }
    return best;
}

/* From past any start-up to just short of the end, when processes die. */
static double rise_of(struct fl_series *series, const struct fl_evidence *evidence)
{
    int64_t end = fl_or(evidence->at, evidence->to), length = end - evidence->from;
    return fl_series_level(series, end - length / 20) - fl_series_level(series, end - length / 2);
}

/* The victim of a kill need not be what grew, and workers often grow alike. */
static void find_series(struct fl_evidence *evidence, const struct fl_finding *finding,
                        const struct fl_gpu *gpu)
{
    const struct fl_series_list *all = &evidence->chart->series;
    bool killed = strcmp(finding->kind, "oom_kill") == 0;
    bool grew =
        killed || strcmp(finding->kind, "leak") == 0 || strcmp(finding->kind, "copy_on_write") == 0;

    double growth = 0;
    for (size_t i = 0; grew && i < all->count; i++)
        if (all->items[i]->in_crowd && (killed || closeness(&all->items[i]->of, finding, gpu)))
            growth = fmax(growth, rise_of(all->items[i], evidence));
    for (size_t i = 0; i < all->count && evidence->series_count < FL_COUNT(evidence->series); i++) {
        struct fl_series *series = all->items[i];
        bool own = closeness(&series->of, finding, gpu) && !strstr(series->id, ".rest");
        if (own || (killed && series->suspect) ||
            (growth > 0 && rise_of(series, evidence) > growth * ALIKE))
            evidence->series[evidence->series_count++] = series;
    }
}

static void find_chart(struct fl_evidence *evidence, const struct fl_catalogue *catalogue,
                       const struct fl_finding *finding)
{
    const struct fl_gpu *gpu = fl_finding_gpu(&catalogue->view->analysis.facts, finding);
    const char *kinds[] = { "memory", gpu ? "gpu_memory" : "memory", "memory", "gpu_memory" };
    for (size_t i = 0; i < FL_COUNT(subjects); i++)
        if (strcmp(subjects[i].finding, finding->kind) == 0)
            kinds[0] = gpu ? subjects[i].with_gpu : subjects[i].without;
    for (size_t i = 0; i < FL_COUNT(kinds) && !evidence->chart; i++)
        evidence->chart = best_chart(catalogue, kinds[i], finding, gpu);
    if (!evidence->chart)
        evidence->chart = catalogue->charts;
    if (evidence->chart)
        find_series(evidence, finding, gpu);
}

static int64_t first_known(struct fl_attrs attrs, const char *const *keys)
{
    int64_t value = FL_UNKNOWN;
    for (; *keys && value == FL_UNKNOWN; keys++)
        value = fl_attrs_number(attrs, *keys);
    return value;
}
#define FIRST_OF(attrs, ...) first_known(attrs, (const char *const[]){ __VA_ARGS__, NULL })

/* Findings spell their times in a few ways: a beginning, a length, an end and a moment. */
struct fl_evidence fl_evidence_times(const struct fl_view *view, const struct fl_finding *finding)
{
    struct fl_evidence evidence = { 0 };
    struct fl_attrs attrs = evidence_of(finding);
    int64_t whole = view->to - view->from;
    int64_t interval = finding->node ? fl_min(finding->node->interval, whole) : 0;
    int64_t from = FIRST_OF(attrs, "since_s", "start_s", "from_s");
    int64_t length = fl_min(FIRST_OF(attrs, "growth_s", "duration_s", "stalled_s"), whole);
    int64_t to = FIRST_OF(attrs, "to_s", "cluster_onset_s"), at = FIRST_OF(attrs, "time_s");
    if (at == FL_UNKNOWN && from == FL_UNKNOWN && fl_explains_ending(finding))
        at = view->to;
    if (from != FL_UNKNOWN) {
        to = to != FL_UNKNOWN ? to : length > 0 ? from + length : view->to;
        at = fl_or(at, strcmp(finding->kind, "leak") == 0 ? to : from);
    } else if (at != FL_UNKNOWN) {
        /* A moment is seen best with what led up to it. */
        from = at - (length > 0 ? length : fl_min(fl_max(whole / 10, 4 * interval), LONGEST_LEAD));
        to = strcmp(finding->kind, "spike") == 0 && length > 0 ? at + length : at;
    } else {
        from = view->from;
        to = view->to;
    }

    int64_t margin = fl_max(fl_max((to - from) / 5, 2 * interval), FL_MICROSECOND);
    evidence.at = at == FL_UNKNOWN ? at : fl_min(fl_max(at, view->from), view->to);
    evidence.from = fl_max(fl_min(from, fl_or(at, from)) - margin, view->from);
    evidence.to = fl_min(fl_max(to, at) + margin, view->to);
    if (evidence.from >= evidence.to) {
        evidence.from = view->from;
        evidence.to = view->to;
    }
    return evidence;
}

struct fl_evidence fl_evidence_of(const struct fl_catalogue *catalogue,
                                  const struct fl_finding *finding)
{
    struct fl_evidence evidence = fl_evidence_times(catalogue->view, finding);
    find_chart(&evidence, catalogue, finding);
    return evidence;
}
