/* Notes on what the recording lacks, and on what the job's ending does not mean. */
#include "analysis/caveats.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "analysis/endings.h"
#include "base/array.h"

enum {
    MAX_DAMAGE_LISTED = 6,
    SHELL_SIGKILL_STATUS = 128 + SIGKILL
};

static void note_losses(struct fl_analysis *analysis)
{
    const struct fl_run_info *run = analysis->facts.run;
    for (size_t i = 0; i < run->damage_count && i < MAX_DAMAGE_LISTED; i++)
        fl_add_note(analysis, "%s", run->damage[i]);
    if (run->damage_count > MAX_DAMAGE_LISTED)
        fl_add_note(analysis, "the recording is damaged in %zu more places",
                    run->damage_count - MAX_DAMAGE_LISTED);
    uint64_t dropped = run->lost_events - run->provenance.skipped_records;
    int64_t dropped_output = 0;
    bool starved = false;
    for (size_t i = 0; i < run->track_count; i++) {
        fl_add_known(&dropped_output, fl_attrs_number(run->tracks[i]->attrs, "dropped_bytes"));
        starved |= fl_attrs_number(run->tracks[i]->attrs, "shortages") > 0;
    }
    if (starved)
        fl_add_note(analysis, "the recorder was refused memory, so anything may be missing");
    if (dropped_output)
        fl_add_note(analysis, "%s of output came too fast to be recorded; it was all passed on",
                    fl_size(dropped_output).text);
    else if (dropped && !run->damage_count)
        fl_add_note(analysis, "%" PRIu64 " event%s could not be recorded", dropped,
                    dropped == 1 ? "" : "s");
    const struct fl_stream_info *stream = analysis->node ? analysis->node->stream : NULL;
    if (stream && stream->thinned_until != FL_UNKNOWN)
        fl_add_note(analysis, "to fit --max-size, the first %s keep only each %s's extremes",
                    fl_duration(stream->thinned_until).text,
                    fl_duration(stream->thinned_resolution).text);
}

static void note_unexplained_sigkill(struct fl_analysis *analysis)
{
    const struct fl_process_facts *root = analysis->node->root;
    bool whole = !analysis->facts.run->damage_count && !analysis->facts.run->lost_events;
    bool counted =
        whole && root && root->cgroup && fl_attrs_number(root->cgroup->attrs, "counts_kills") == 1;
    const struct fl_outcome *outcome = fl_last_outcome(analysis);
    bool rank_killed = outcome && outcome->first && outcome->first->kind == FL_END_KILLED &&
                       outcome->first->signal == SIGKILL;
    if ((fl_ending_is_explained(analysis) && !rank_killed) || analysis->node->imported_from ||
        (!rank_killed && analysis->signal != SIGKILL &&
         analysis->exit_code != SHELL_SIGKILL_STATUS))
        return;
    if (analysis->endings->kills.count)
        return;
    fl_add_note(analysis, counted ? "the kernel's OOM killer took no process of this job"
                                  : "nothing shows that the kernel's OOM killer was involved");
}

static bool is_told(const struct fl_analysis *analysis, const struct fl_process_facts *process)
{
    for (size_t i = 0; i < analysis->finding_count; i++)
        if (analysis->findings[i].process == process &&
            strcmp(analysis->findings[i].kind, "crash") == 0)
            return true;
    const struct fl_outcome *outcome = fl_outcome_of(analysis, process);
    return outcome && outcome->first;
}

static void note_first_crash(struct fl_analysis *analysis)
{
    const struct fl_process_facts *first = NULL;
    for (size_t i = 0; i < analysis->facts.process_count; i++) {
        const struct fl_process_facts *process = &analysis->facts.processes[i];
        int64_t signal = process->signal;
        bool crashed = signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
                       signal == SIGFPE || signal == SIGABRT;
        if (crashed && (!first || process->end < first->end))
            first = process;
    }
    if (!first || first == analysis->node->root || is_told(analysis, first))
        return;
    struct fl_buffer name = { 0 };
    fl_name_process(&name, &analysis->facts, first);
    fl_add_note(analysis, "%s crashed with %s at %s", fl_buffer_text(&name),
                fl_signal_name((int)first->signal).text, fl_duration(first->end).text);
    fl_buffer_free(&name);
}

static void note_refused_allocation(struct fl_analysis *analysis)
{
    static const char *const complaints[] = { "MemoryError", "std::bad_alloc",
                                              "Cannot allocate memory", "can't allocate memory" };
    bool refused = false;
    for (size_t line = 0; line < analysis->facts.line_count; line++) {
        const char *text = fl_buffer_text(&analysis->facts.lines[line].text);
        /* PyTorch's OutOfMemoryError is about a GPU. */
        for (size_t i = 0; i < FL_COUNT(complaints) && !strstr(text, "OutOfMemoryError"); i++)
            refused |= strstr(text, complaints[i]) != NULL;
    }
    if (refused && analysis->exit_code != 0 && analysis->status != FL_RUNNING)
        fl_add_note(analysis, "its output tells of an allocation that was refused; the peak and "
                              "the request leave that out");
}

static void note_buffered_output(struct fl_analysis *analysis)
{
    const struct fl_facts *facts = &analysis->facts;
    const char *unbuffered = fl_attrs_text(analysis->node->job->attrs, "env.PYTHONUNBUFFERED", "");
    bool to_file = false, python_killed = false;
    for (size_t i = 0; i < facts->run->track_count; i++) {
        struct fl_attrs console = facts->run->tracks[i]->attrs;
        to_file |= fl_attrs_number(console, "terminal") == 0 &&
                   strcmp(fl_attrs_text(console, "name", ""), "stderr") != 0;
    }
    for (size_t i = 0; i < facts->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        bool mattered =
            fl_attrs_number(process->track->attrs, "root") == 1 || fl_ending_is_explained(analysis);
        const char *python = strstr(process->command, "python");
        python_killed |= mattered && process->signal != FL_UNKNOWN && process->signal != SIGINT &&
                         python && python < process->command + strcspn(process->command, " ") &&
                         !strstr(process->command, " -u ") && !fl_is_notebook_kernel(process);
    }
    if (to_file && python_killed && !*unbuffered)
        fl_add_note(analysis, "what Python had buffered died with it; PYTHONUNBUFFERED=1 keeps it");
}

static void note_survivors(struct fl_analysis *analysis)
{
    size_t survivors = 0;
    for (size_t i = 0; i < analysis->facts.process_count; i++)
        survivors += analysis->facts.processes[i].end == FL_UNKNOWN &&
                     !analysis->facts.processes[i].node->imported_from &&
                     analysis->facts.processes[i].node->stream->state == FL_STREAM_FINISHED;
    if (survivors && analysis->status != FL_RUNNING && analysis->status != FL_INCOMPLETE &&
        analysis->node->stream->state == FL_STREAM_FINISHED)
        fl_add_note(analysis, "%zu process%s still running when the job ended", survivors,
                    survivors > 1 ? "es were" : " was");
}

struct fl_error fl_strangers_note(const struct fl_run_info *run)
{
    struct fl_error note = { "" };
    int64_t first_end = INT64_MAX, last_start = INT64_MIN;
    for (size_t i = 0; i < run->stream_count; i++) {
        const struct fl_stream_info *stream = &run->streams[i];
        if (stream->last_time == FL_UNKNOWN || stream->origin == FL_UNKNOWN)
            continue;
        first_end = fl_min(first_end, stream->last_time);
        last_start = fl_max(last_start, stream->origin);
    }
    if (run->provenance.input_count > 1 && last_start > first_end)
        fl_fail(&note, 0,
                "the inputs are read as one job, but one begins %s after another has ended; "
                "'floodline compare' puts runs side by side",
                fl_duration(last_start - first_end).text);
    return note;
}

static void note_strangers(struct fl_analysis *analysis)
{
    struct fl_error note = fl_strangers_note(analysis->facts.run);
    if (*note.text)
        fl_add_note(analysis, "%s", note.text);
}

static void note_disabled_scopes(struct fl_analysis *analysis)
{
    const struct fl_facts *facts = &analysis->facts;
    int64_t disabled = FL_UNKNOWN;
    for (size_t i = 0; i < facts->node_count; i++)
        if (facts->nodes[i].job)
            disabled =
                fl_max(disabled, fl_attrs_number(facts->nodes[i].job->attrs, "scopes_disabled"));
    if (disabled != FL_UNKNOWN)
        fl_add_note(analysis, "scopes were disabled through the API%s, so their figures lack calls",
                    disabled ? "" : " for a while");
}

int fl_find_caveats(struct fl_analysis *analysis)
{
    if (analysis->node) {
        note_unexplained_sigkill(analysis);
        note_first_crash(analysis);
        note_refused_allocation(analysis);
        if (analysis->node->stream->outlived)
            fl_add_note(analysis, "the recorder died, and the job went on without it");
        note_buffered_output(analysis);
        note_survivors(analysis);
        if (fl_attrs_number(analysis->node->job->attrs, "blind") == 1)
            fl_add_note(analysis, "/proc does not show this pid namespace, so nothing was sampled; "
                                  "the peak is the largest single process's");
    }
    note_disabled_scopes(analysis);
    note_strangers(analysis);
    note_losses(analysis);
    return 0;
}
