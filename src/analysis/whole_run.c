#include "analysis/whole_run.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"

#define HANG_START " hang~"

/* A word of the list, with a space on both sides. docs/format.md has their forms. */
struct word {
    char text[64];
};

/* Only a hash of a line or scope is listed, since the list goes into packs. */
static struct word word_of(const char *kind, char sign, uint64_t hash)
{
    struct word word;
    snprintf(word.text, sizeof word.text, " %s%c%" PRIx64 " ", kind, sign, hash);
    return word;
}

static struct word line_word(const struct fl_finding *finding)
{
    const struct fl_location *at = &finding->place.location;
    uint64_t hash = fl_hash_text(fl_hash_text(at->line + UINT64_C(1), at->file), at->function);
    return word_of(finding->kind, '@', finding->place.frame ? hash : 0);
}

static struct word scope_word(const struct fl_finding *finding)
{
    return word_of(finding->kind, '#', fl_hash_text(1, finding->scope));
}

int fl_list_whole_findings(struct fl_reader *reader, struct fl_buffer *out)
{
    struct fl_analysis analysis;
    int result = fl_analyze(&analysis, reader);
    for (size_t i = 0; i < analysis.finding_count; i++) {
        const struct fl_finding *finding = &analysis.findings[i];
        struct fl_attrs evidence = { finding->evidence, finding->evidence_count };
        if (finding->process && fl_attrs_number(evidence, "alike") <= 0)
            fl_buffer_printf(out, " %s:%" PRId64 " ", finding->kind, finding->process->pid);
        else
            fl_buffer_printf(out, " %s:* ", finding->kind);
        fl_buffer_printf(out, "%s%s", line_word(finding).text, scope_word(finding).text);
        if (strcmp(finding->kind, "hang") == 0)
            fl_buffer_printf(out, HANG_START "%" PRId64 " ", fl_attrs_number(evidence, "since_s"));
    }
    fl_analysis_free(&analysis);
    return out->failed ? -ENOMEM : result;
}

/* A pause in the window is not the hang that came after it. */
static bool hangs_only_later(const struct fl_selected *selected)
{
    const char *start = strstr(selected->whole_findings, HANG_START);
    return start && strtoll(start + strlen(HANG_START), NULL, 10) > fl_or(selected->to, INT64_MAX);
}

bool fl_whole_run_has(const struct fl_run_info *run, const char *kind,
                      const struct fl_process_facts *process)
{
    const char *found = run->selected.whole_findings;
    char any[64], own[64];
    if (!found || !fl_is_selected(run))
        return true;
    if (strcmp(kind, "hang") == 0 && hangs_only_later(&run->selected))
        return false;
    snprintf(any, sizeof any, " %s:%s", kind, process ? "* " : "");
    snprintf(own, sizeof own, " %s:%" PRId64 " ", kind, process ? process->pid : 0);
    return strstr(found, any) || strstr(found, own);
}

bool fl_is_borne_out(struct fl_analysis *analysis, const char *kind,
                     const struct fl_process_facts *process)
{
    if (fl_whole_run_has(analysis->facts.run, kind, process))
        return true;
    char note[128];
    snprintf(note, sizeof note,
             "this part alone has signs of '%s', which the whole run does not bear out", kind);
    for (size_t i = 0; i < analysis->note_count; i++)
        if (strcmp(fl_buffer_text(&analysis->notes[i]), note) == 0)
            return false;
    fl_add_note(analysis, "%s", note);
    return false;
}

static bool is_among(const char *name, const char *const *names, size_t count)
{
    while (count--)
        if (strcmp(name, names[count]) == 0)
            return true;
    return false;
}

static bool filters_by(const struct fl_run_info *run, const char *key)
{
    for (size_t i = 0; i < run->selected.filter_count; i++)
        if (strcmp(run->selected.filters[i].key, key) == 0)
            return true;
    return false;
}

bool fl_has_only_some_scopes(const struct fl_run_info *run)
{
    return filters_by(run, "scope") || filters_by(run, "stage");
}

/* Whether the finding may point at a bystander, for lack of the culprit. */
static bool is_misplaced(const struct fl_run_info *run, const struct fl_finding *finding)
{
    /* A run may have many of these, each with its own line, and the whole reports only a few. */
    static const char *const events[] = { "crash", "gpu_oom", "gpu_fault", "spike" };
    const char *whole = run->selected.whole_findings;
    bool by_thread = filters_by(run, "thread");
    if (finding->scope && (by_thread || fl_has_only_some_scopes(run)) &&
        !strstr(whole, scope_word(finding).text))
        return true;
    if (strcmp(finding->kind, "hang") == 0 && !fl_whole_run_has(run, "hang", finding->process))
        return true;
    return finding->place.frame && !strstr(whole, line_word(finding).text) &&
           (by_thread || (!is_among(finding->kind, events, FL_COUNT(events)) &&
                          !strstr(whole, word_of(finding->kind, '@', 0).text)));
}

/* What happened stays, and where and why go. */
static void withdraw_blame(const struct fl_facts *run, struct fl_finding *finding)
{
    static const char *const facts[] = { "crash",   "process",  "victim",
                                         "largest", "evidence", "since" };
    size_t kept = 0;
    for (size_t i = 0; i < finding->detail_count; i++) {
        struct fl_detail detail = finding->details[i];
        finding->details[i] = (struct fl_detail){ 0 };
        if (kept + 1 == FL_MAX_DETAILS || !is_among(detail.label, facts, FL_COUNT(facts))) {
            fl_buffer_free(&detail.text);
            continue;
        }
        finding->details[kept++] = detail;
    }
    finding->detail_count = kept;
    if (strcmp(finding->kind, "hang") == 0)
        finding->process = NULL;
    if (!kept && finding->process)
        fl_name_process(fl_add_detail(finding, "process"), run, finding->process);
    fl_buffer_puts(fl_add_detail(finding, "cause"), FL_CAUSE_NOT_SELECTED);
    fl_buffer_clear(&finding->summary);
    fl_buffer_puts(&finding->summary,
                   finding->headline.len ? fl_buffer_text(&finding->headline) : finding->kind);
    for (size_t i = 0; i < finding->detail_count; i++)
        fl_buffer_printf(&finding->summary, "; %s: %s", finding->details[i].label,
                         fl_buffer_text(&finding->details[i].text));
    fl_buffer_clear(&finding->advice);
    fl_buffer_puts(&finding->advice, FL_READ_WHOLE_RUN);
    finding->scope = NULL;
    finding->stack = NULL;
    finding->place = (struct fl_place){ 0 };
    finding->bytes = finding->bytes_per_s = FL_UNKNOWN;
    finding->evidence_count = 0;
}

static void note_unseen(struct fl_analysis *analysis, const char *whole)
{
    struct fl_buffer kinds = { 0 };
    for (const char *at = whole; *(at += strspn(at, " ")); at += strcspn(at, " ")) {
        char kind[32];
        size_t len = strspn(at, "abcdefghijklmnopqrstuvwxyz_");
        snprintf(kind, sizeof kind, "%.*s", (int)len, at);
        if (at[len] == ':' && !fl_has_finding(analysis, kind) &&
            !strstr(fl_buffer_text(&kinds), kind))
            fl_buffer_printf(&kinds, "%s'%s'", kinds.len ? ", " : "", kind);
    }
    if (kinds.len)
        fl_add_note(analysis, "the whole run has findings that this part does not show: %s",
                    fl_buffer_text(&kinds));
    fl_buffer_free(&kinds);
}

/* As a rank's does when it loses a peer. */
static void doubt_crash(const struct fl_run_info *run, struct fl_finding *crash)
{
    static const char doubt[] = "it may only follow from a failure outside the selection";
    bool failed_elsewhere = fl_whole_run_has(run, "crash", NULL) ||
                            fl_whole_run_has(run, "oom_kill", NULL) ||
                            fl_whole_run_has(run, "gpu_oom", NULL);
    if (!failed_elsewhere || fl_whole_run_has(run, "crash", crash->process))
        return;
    crash->confidence = FL_LOW;
    fl_buffer_printf(&crash->summary, "; %s", doubt);
    if (crash->detail_count < FL_MAX_DETAILS)
        fl_buffer_puts(fl_add_detail(crash, "but"), doubt);
    fl_buffer_clear(&crash->advice);
    fl_buffer_puts(&crash->advice, FL_READ_WHOLE_RUN);
}

void fl_hold_to_whole_run(struct fl_analysis *analysis)
{
    const struct fl_run_info *run = analysis->facts.run;
    if (!run->selected.whole_findings || !fl_is_selected(run))
        return;
    bool withdrawn = false;
    for (size_t i = 0; i < analysis->finding_count; i++) {
        struct fl_finding *finding = &analysis->findings[i];
        if (is_misplaced(run, finding)) {
            withdraw_blame(&analysis->facts, finding);
            withdrawn = true;
        }
        if (strcmp(finding->kind, "crash") == 0)
            doubt_crash(run, finding);
        finding->told &= !withdrawn;
    }
    note_unseen(analysis, run->selected.whole_findings);
}
