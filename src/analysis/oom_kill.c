/* The finding "oom_kill". oom_cause.c words its cause. */
#include <inttypes.h>
#include <signal.h>

#include <string.h>

#include "analysis/memory.h"
#include "base/array.h"
#include "base/clock.h"

enum {
    MAX_KILLS_LISTED = 8
};

static const struct {
    const char *name, *explanation;
} evidence_texts[] = {
    [FL_KILL_LOGGED] = { "kernel_log", "the kernel's log names it" },
    [FL_KILL_REPORTED] = { "tracker", "the tracker saw the kill, and its events name the victim" },
    [FL_KILL_CGROUP_COUNTER] = { "cgroup_counter",
                                 "it took SIGKILL as its cgroup's OOM kill counter rose" },
    [FL_KILL_VANISHED] = { "cgroup_counter", "it ended as its cgroup's OOM kill counter rose" },
    [FL_KILL_HOST_COUNTER] = { "host_counter",
                               "it ended as the host's OOM kill counter rose, which counts other "
                               "jobs' kills too" },
    [FL_KILL_NEVER_SAMPLED] = { "cgroup_counter",
                                "the cgroup's OOM kill counter rose as a large child of the job "
                                "ended" },
    [FL_KILL_RECORDER_DIED] = { "inferred",
                                "the recorder died with memory at the limit, as when a whole "
                                "container is killed; the kernel's word is missing" },
    [FL_KILL_BEYOND_GRANT] = { "inferred",
                               "it took SIGKILL holding more than the scheduler granted; the "
                               "kernel counted no kill" },
};

/* Each limit is compared with its own level's usage: an ancestor's may be met by siblings. */
static const struct fl_cgroup_facts *find_limiter(const struct fl_facts *facts,
                                                  const struct fl_history *history,
                                                  const struct fl_kill *kill)
{
    const struct fl_cgroup_facts *limiter = NULL;
    int64_t least_room = INT64_MAX;
    for (const struct fl_cgroup_facts *cgroup = fl_facts_cgroup(facts, kill->cgroup); cgroup;
         cgroup = fl_facts_parent_cgroup(facts, cgroup)) {
        const struct fl_series *held = fl_history_series(history, cgroup->track, FL_SERIES_HELD);
        if (cgroup->limit != FL_UNKNOWN && held && cgroup->limit - held->high_before < least_room) {
            least_room = cgroup->limit - held->high_before;
            limiter = cgroup;
        }
    }
    const struct fl_series *host =
        fl_history_series(history, kill->node->host, FL_SERIES_AVAILABLE);
    return host && host->shape.count && fl_series_last(host) < least_room ? NULL : limiter;
}

static void describe_limit(struct fl_buffer *out, const struct fl_analysis *analysis,
                           const struct fl_kill *kill, const struct fl_cgroup_facts *limiter)
{
    const struct fl_node *node = kill->node;
    bool granted = !kill->proven && !limiter && node->limit != FL_UNKNOWN &&
                   (kill->evidence == FL_KILL_BEYOND_GRANT || node->peak > node->limit / 2);
    if (limiter)
        fl_buffer_printf(out, "%s cgroup limit", fl_size(limiter->limit).text);
    else if (granted && analysis->limit_source)
        fl_buffer_printf(out, "%s by %s", fl_size(node->limit).text, analysis->limit_source);
    else if (node->host_total == FL_UNKNOWN) /* the series are lost */
        fl_buffer_printf(out, "%s limit",
                         node->limit == FL_UNKNOWN ? "an unknown" : fl_size(node->limit).text);
    else if (node->host_available > node->host_total / 4 && node->peak < node->host_total / 2)
        fl_buffer_puts(out, "under a limit that floodline could not see");
    else
        fl_buffer_printf(out, "the host's %s", fl_size(node->host_total).text);
}

static void describe_victim(struct fl_buffer *out, const struct fl_facts *facts,
                            const struct fl_kill *kill, int64_t bytes, bool steady)
{
    if (!kill->victim) {
        fl_buffer_puts(out, "a child process that lived too briefly to be sampled");
        return;
    }
    fl_name_process(out, facts, kill->victim);
    if (bytes > 0)
        fl_buffer_printf(out, ", %s%s", fl_size(bytes).text, steady ? " and steady" : "");
}

/* The deaths that followed are the launcher's clean-up, or further kills: never the cause. */
static void describe_aftermath(struct fl_finding *finding, const struct fl_facts *facts,
                               const struct fl_kills *kills)
{
    const struct fl_kill *first = &kills->items[0];
    int64_t signaled = 0;
    for (size_t i = 0; i < facts->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        signaled += process->signal != FL_UNKNOWN && process->end >= first->time &&
                    process->end <= first->time + FL_CLEAN_UP_TIME;
    }
    for (size_t i = 0; i < kills->count; i++)
        signaled -= kills->items[i].victim && kills->items[i].victim->signal != FL_UNKNOWN &&
                    kills->items[i].victim->end <= first->time + FL_CLEAN_UP_TIME;
    if (kills->count == 1 && signaled <= 0)
        return;
    struct fl_buffer *out = fl_add_detail(finding, "then");
    if (kills->count > 1)
        fl_buffer_printf(out, "the kernel killed %zu more%s", kills->count - 1,
                         signaled > 0 ? "; " : "");
    if (signaled > 0)
        fl_buffer_printf(out, "%" PRId64 " other process%s ended by a signal, as in a clean-up",
                         signaled, signaled > 1 ? "es" : "");
}

static struct fl_finding *add_kill(struct fl_analysis *analysis, const struct fl_kill *kill)
{
    enum fl_confidence confidence = kill->proven ? FL_HIGH : FL_MEDIUM;
    struct fl_finding *finding = fl_add_finding(analysis, "oom_kill", confidence);
    if (!finding)
        return NULL;
    finding->node = kill->node;
    finding->process = kill->victim;
    finding->bytes = kill->victim ? kill->victim->last_own : FL_UNKNOWN;
    fl_add_evidence(finding,
                    FL_ATTRS(FL_TEXT("source", evidence_texts[kill->evidence].name),
                             FL_TEXT("explanation", evidence_texts[kill->evidence].explanation),
                             FL_TIME("time_s", kill->time)));
    if (kill->proven && kill->victim == analysis->node->root && analysis->status != FL_RUNNING) {
        analysis->status = FL_OOM_KILLED;
        analysis->signal = SIGKILL;
    }
    return finding;
}

/* Its details are the victim, the cause, and any lines of that cause. */
static void summarize(struct fl_finding *finding)
{
    const struct fl_detail *details = finding->details;
    fl_buffer_clear(&finding->summary);
    fl_buffer_printf(&finding->summary, "%s; %s: %s; cause: %s", fl_buffer_text(&finding->headline),
                     details[0].label, fl_buffer_text(&details[0].text),
                     fl_buffer_text(&details[1].text));
    if (finding->detail_count > 2 && (!*details[2].label || strcmp(details[2].label, "held") == 0))
        fl_buffer_printf(&finding->summary, "; %s", fl_buffer_text(&details[2].text));
}

void fl_replace_cause(struct fl_finding *kill, const struct fl_finding *cause)
{
    struct fl_detail *details = kill->details;
    while (kill->detail_count > 2 && !*details[2].label) {
        fl_buffer_free(&details[2].text);
        memmove(details + 2, details + 3, (--kill->detail_count - 2) * sizeof *details);
    }
    fl_buffer_clear(&details[1].text);
    fl_buffer_puts(&details[1].text, fl_buffer_text(&cause->details[0].text));
    fl_buffer_clear(&kill->advice);
    fl_buffer_puts(&kill->advice, fl_buffer_text(&cause->advice));
    kill->place = cause->place;
    kill->stack = cause->stack;
    summarize(kill);
}

static int explain_first_kill(struct fl_memory_case *memory, struct fl_finding *finding,
                              const struct fl_kills *kills, const struct fl_cgroup_facts *limiter,
                              const struct fl_growth *growth)
{
    struct fl_analysis *analysis = memory->analysis;
    const struct fl_kill *kill = &kills->items[0];
    const struct fl_process_facts *grower = growth->process;
    bool inferred = kill->evidence == FL_KILL_RECORDER_DIED;
    if (!kill->proven)
        fl_buffer_puts(&finding->headline, "likely ");
    else if (kill->victim != analysis->node->root)
        fl_buffer_puts(&finding->headline, "the kernel killed one of its processes, ");
    fl_buffer_puts(&finding->headline, "out of memory (");
    describe_limit(&finding->headline, analysis, kill, limiter);
    fl_buffer_byte(&finding->headline, ')');

    struct fl_buffer *victim = fl_add_detail(finding, inferred ? "largest" : "victim");
    describe_victim(victim, &analysis->facts, kill, growth->victim_bytes, growth->victim_steady);
    int result = fl_explain_cause(memory, finding, growth,
                                  limiter ? limiter->limit : fl_or(kill->node->peak, 0));
    summarize(finding);
    describe_aftermath(finding, &analysis->facts, kills);
    fl_buffer_puts(fl_add_detail(finding, "evidence"), evidence_texts[kill->evidence].explanation);
    finding->bytes = growth->victim_bytes;
    const struct fl_open_span *open = fl_scopes_innermost(&analysis->scopes, kill->victim);
    finding->scope = open ? open->scope.name : NULL;
    fl_add_evidence(
        finding,
        FL_ATTRS(
            FL_NUMBER("limit_bytes", limiter ? limiter->limit : FL_UNKNOWN),
            FL_TEXT("cgroup", limiter ? fl_attrs_text(limiter->track->attrs, "path", NULL) : NULL),
            FL_NUMBER("kills", (int64_t)kills->count),
            FL_NUMBER("grower_pid", grower ? grower->pid : FL_UNKNOWN),
            FL_NUMBER("grower_rank", grower ? grower->rank : FL_UNKNOWN),
            FL_NUMBER("growth_bytes", growth->source ? growth->bytes : FL_UNKNOWN),
            FL_TIME("growth_s", growth->source ? growth->duration : FL_UNKNOWN)));
    analysis->starved = growth->source != FL_GROWTH_NEIGHBOURS;
    return result;
}

static int explain(struct fl_memory_case *memory)
{
    struct fl_analysis *analysis = memory->analysis;
    const struct fl_facts *facts = &analysis->facts;
    const struct fl_kills *kills = &memory->kills;
    const struct fl_kill *first = memory->kill;
    size_t lead = (size_t)(first - kills->items);
    const struct fl_kills episode = { .items = kills->items + lead, .count = kills->count - lead };
    if (!first->node->job)
        return 0;
    struct fl_history history;
    int64_t freed = first->victim ? fl_max(first->victim->end, first->time) : first->time;
    int result = fl_history_read(&history, facts, first->node, first->time, freed);
    struct fl_finding *finding = result ? NULL : add_kill(analysis, first);
    if (finding) {
        const struct fl_cgroup_facts *limiter = find_limiter(facts, &history, first);
        struct fl_growth growth =
            fl_find_growth(facts, &history, limiter, first->victim, fl_slow_growth(memory));
        result = explain_first_kill(memory, finding, &episode, limiter, &growth);
    }
    fl_history_free(&history);
    for (size_t i = 0; i < kills->count && !result; i++) {
        const struct fl_kill *kill = &kills->items[i];
        if (i == lead || (i >= MAX_KILLS_LISTED && kill->victim != analysis->node->root) ||
            !(finding = add_kill(analysis, kill)))
            continue;
        fl_buffer_printf(&finding->summary,
                         "%sout of memory also at %s; victim: ", kill->proven ? "" : "likely ",
                         fl_duration(kill->time).text);
        finding->minor = true;
        describe_victim(&finding->summary, facts, kill, finding->bytes, false);
        fl_buffer_puts(&finding->advice, "Deal with the first finding first.");
    }
    return result;
}

int fl_report_oom_kills(struct fl_memory_case *memory)
{
    if (memory->kills.neighbour)
        fl_add_note(memory->analysis,
                    "at %s the kernel killed a process that shares the job's cgroup; nothing "
                    "shows that it was the job's",
                    fl_duration(memory->kills.neighbour->time).text);
    return memory->kill ? explain(memory) : 0;
}
