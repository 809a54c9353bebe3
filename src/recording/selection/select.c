/* Settles the window, applies the filters, and says what came of it. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "recording/selection.h"
#include "recording/selection/selector.h"

enum {
    MOST_NOTES = 8
};

int64_t fl_run_end(const struct fl_run_info *run)
{
    int64_t end = FL_UNKNOWN;
    for (size_t i = 0; i < run->stream_count; i++)
        end = fl_max(end, run->streams[i].last_time);
    for (size_t i = 0; i < run->track_count; i++)
        if (fl_track_is(run->tracks[i], "job"))
            end = fl_max(end, fl_attrs_number(run->tracks[i]->attrs, "end"));
    return end;
}

static struct fl_label date_label(int64_t unix_time)
{
    struct fl_label label = { "?" };
    time_t seconds = (time_t)(unix_time / FL_SECOND);
    struct tm parts;
    if (localtime_r(&seconds, &parts))
        strftime(label.text, sizeof label.text, "%FT%T%z", &parts);
    return label;
}

static int64_t since_start(const struct fl_run_info *run, struct fl_moment moment)
{
    return moment.dated ? fl_saturated_sum(moment.time, -run->wall_origin) : moment.time;
}

static int settle_window(struct fl_selector *selector, const struct fl_selection *selection,
                         struct fl_error *error)
{
    const struct fl_run_info *run = &selector->reader->info;
    bool dated = selection->from.dated || selection->to.dated;
    if (dated && run->wall_origin == FL_UNKNOWN)
        return fl_fail(error, -ENOENT, "'%s' has no dates; give times since its start", run->path);
    int64_t begin = fl_run_begin(run), end = fl_clamp_time(fl_max(fl_run_end(run), begin));
    int64_t to = fl_min(fl_or(since_start(run, selection->to), end), end);
    int64_t from = fl_or(since_start(run, selection->from), begin);
    if (selection->last != FL_UNKNOWN)
        from = fl_saturated_sum(to, -selection->last);
    if (from <= to && to >= begin) {
        selector->from = from > begin ? from : FL_UNKNOWN;
        selector->to = to < end ? to : INT64_MAX;
        return 0;
    }
    return fl_fail(error, -ENOENT, "nothing is in that window: '%s' goes from %s to %s", run->path,
                   dated ? date_label(run->wall_origin + begin).text : fl_duration(begin).text,
                   dated ? date_label(run->wall_origin + end).text : fl_duration(end).text);
}

static int add_sieves(struct fl_selector *selector, const struct fl_selection *selection)
{
    const struct {
        const char *key;
        struct fl_sieve **sieve;
    } special[] = { { "rank", &selector->rank },
                    { "thread", &selector->thread },
                    { "scope", &selector->scope },
                    { "stage", &selector->stage },
                    { "kernel", &selector->kernel } };
    for (size_t i = 0; i < selection->filter_count; i++) {
        struct fl_sieve *sieve = &selector->sieves[selector->sieve_count++];
        if (fl_sieve_init(sieve, selection->filters[i].key, selection->filters[i].values))
            return -ENOMEM;
        for (size_t at = 0; at < FL_COUNT(special); at++)
            if (strcmp(sieve->key, special[at].key) == 0)
                *special[at].sieve = sieve;
    }
    return 0;
}

static void pass_rows(void *context, const struct fl_rows *rows)
{
    (void)context, (void)rows;
}

static void pass_spans(void *context, const struct fl_spans *spans)
{
    (void)context, (void)spans;
}

static void pass_sample(void *context, const struct fl_track *process,
                        const struct fl_sample *sample, const struct fl_stack *stack)
{
    (void)context, (void)process, (void)sample, (void)stack;
}

static void pass_work(void *context, const struct fl_track *stream, const struct fl_work *work,
                      const char *name, const struct fl_scope *scope)
{
    (void)context, (void)stream, (void)work, (void)name, (void)scope;
}

/* Finds what lasts into the window and beyond it, and lets the sieves meet their values. */
static void survey(struct fl_selector *selector, size_t stream)
{
    bool cut = selector->to != INT64_MAX, scoped = selector->scope || selector->stage;
    struct fl_visitor visitor = {
        .rows = cut ? pass_rows : NULL,
        .spans = cut || scoped || selector->from != FL_UNKNOWN ? pass_spans : NULL,
        .sample = selector->thread ? pass_sample : NULL,
        .work = scoped || selector->kernel || selector->thread ? pass_work : NULL,
    };
    struct fl_pass pass = fl_pass_over(selector, stream, &visitor);
    pass.surveying = true;
    pass.choice->dump = FL_UNKNOWN;
    if (selector->from != FL_UNKNOWN) {
        fl_series_find_held(&pass);
        fl_marks_find_lasting(&pass);
    }
    fl_pass_run(pass);
    fl_add_stored_totals(selector, stream, NULL);
    fl_add_stored_work(selector, stream, NULL, false);
    if (pass.choice->some_processes)
        fl_job_sum_find(selector, stream);
}

__attribute__((format(printf, 2, 3))) static void note(struct fl_selector *selector,
                                                       const char *format, ...)
{
    size_t *count = &selector->reader->info.provenance.note_count;
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (*count - selector->first_own_note < MOST_NOTES && vasprintf(&text, format, arguments) >= 0)
        selector->notes[(*count)++] = text;
    va_end(arguments);
}

static int check_sieve(struct fl_selector *selector, const struct fl_sieve *sieve,
                       struct fl_error *error)
{
    bool any = false;
    for (size_t i = 0; i < sieve->item_count; i++) {
        any |= sieve->items[i].hit;
        if (!sieve->items[i].hit)
            note(selector, "nothing has %s=%s", sieve->key, sieve->items[i].pattern);
    }
    if (any)
        return 0;
    bool narrowed =
        selector->from != FL_UNKNOWN || selector->to != INT64_MAX || selector->sieve_count > 1;
    struct fl_buffer met = { 0 };
    fl_sieve_list_met(sieve, &met);
    fl_fail(error, -ENOENT, "nothing has %s=%s; %s has %s%s%s", sieve->key, sieve->values,
            narrowed && !fl_sieve_is_about_tracks(selector, sieve) ? "the rest of the selection"
                                                                   : "the run",
            met.len ? "" : "no ", met.len ? fl_buffer_text(&met) : sieve->key,
            !met.len && sieve == selector->kernel ? " (record with --kernels)" : "");
    fl_buffer_free(&met);
    return -ENOENT;
}

static int check_sieves(struct fl_selector *selector, bool about_tracks, struct fl_error *error)
{
    int result = 0;
    for (size_t i = 0; i < selector->sieve_count && !result; i++)
        if (fl_sieve_is_about_tracks(selector, &selector->sieves[i]) == about_tracks)
            result = check_sieve(selector, &selector->sieves[i], error);
    return result;
}

static int check_together(struct fl_selector *selector, struct fl_error *error)
{
    bool any = false;
    for (size_t i = 0; i < selector->reader->stream_count; i++)
        any |= !selector->streams[i].left_out;
    for (size_t i = 0; i < selector->sieve_count; i++)
        any &= fl_sieve_has_tracks(selector, &selector->sieves[i]);
    if (any)
        return 0;
    struct fl_buffer text = { 0 };
    fl_describe_selected(&text, &selector->reader->info);
    fl_fail(error, -ENOENT, "each part of the selection matches, but nothing matches all: %s",
            fl_buffer_text(&text));
    fl_buffer_free(&text);
    return -ENOENT;
}

static void note_limits(struct fl_selector *selector)
{
    const struct fl_run_info *run = &selector->reader->info;
    if (selector->cut_spans)
        note(selector,
             "%" PRId64 " span%s began before the window, and count%s only from its start",
             selector->cut_spans, selector->cut_spans == 1 ? "" : "s",
             selector->cut_spans == 1 ? "s" : "");
    if (selector->unplaced_spans)
        note(selector,
             "%" PRId64 " spans are left out: they are kept only as totals, which this selection "
             "would have to cut",
             selector->unplaced_spans);
    if (selector->unplaced_work)
        note(selector,
             "%" PRId64 " kernels and copies are left out: they are kept only as totals, which "
             "this selection would have to cut",
             selector->unplaced_work);
    int64_t resolution = FL_UNKNOWN;
    for (const struct fl_stream_info *stream = run->streams;
         stream < run->streams + run->stream_count; stream++)
        if (selector->from != FL_UNKNOWN || stream->thinned_until == selector->to ||
            run->selected.some_processes)
            resolution = fl_max(resolution, stream->thinned_resolution);
    if (resolution != FL_UNKNOWN)
        note(selector, "the selection cuts thinned data, whose times are known only to %s",
             fl_duration(resolution).text);
}

/* A pack may hold a selection already. */
static void record_selected(struct fl_selector *selector, const char *whole_findings)
{
    struct fl_selected *selected = &selector->reader->info.selected;
    for (size_t i = 0; i < selected->filter_count; i++)
        selector->filters[i] = selected->filters[i];
    for (size_t i = 0; i < selector->sieve_count; i++)
        selector->filters[selected->filter_count++] =
            (struct fl_filter){ selector->sieves[i].key, selector->sieves[i].values };
    selected->filters = selector->filters;
    if (whole_findings && !selected->whole_findings) {
        selected->whole_findings = selector->whole_findings = strdup(whole_findings);
        selector->failed |= !selector->whole_findings;
    }
    selected->from = fl_or(selector->from, selected->from);
    selected->to = selector->to == INT64_MAX ? selected->to : selector->to;
}

static struct fl_selector *attach(struct fl_reader *reader, size_t filter_count)
{
    struct fl_provenance *provenance = &reader->info.provenance;
    struct fl_selector *selector = calloc(1, sizeof *selector);
    if (!selector)
        return NULL;
    *selector = (struct fl_selector){
        .reader = reader,
        .sieves = calloc(filter_count + 1, sizeof *selector->sieves),
        .filters = calloc(reader->info.selected.filter_count + filter_count + 1,
                          sizeof *selector->filters),
        .tracks = calloc(reader->info.track_count + 1, sizeof *selector->tracks),
        .track_count = reader->info.track_count,
        .streams = calloc(reader->stream_count + 1, sizeof *selector->streams),
        .notes = (const char **)calloc(provenance->note_count + MOST_NOTES, sizeof(char *)),
        .first_own_note = provenance->note_count,
    };
    reader->selector = selector;
    if (!selector->sieves || !selector->filters || !selector->tracks || !selector->streams ||
        !selector->notes)
        return NULL;
    for (size_t i = 0; i < provenance->note_count; i++)
        selector->notes[i] = provenance->notes[i];
    provenance->notes = selector->notes;
    return selector;
}

int fl_reader_select(struct fl_reader *reader, const struct fl_selection *selection,
                     struct fl_error *error)
{
    struct fl_selector *selector = attach(reader, selection->filter_count);
    if (!selector || add_sieves(selector, selection))
        return fl_fail(error, -ENOMEM, "out of memory");
    int result = settle_window(selector, selection, error);
    if (result)
        return result;
    record_selected(selector, selection->whole_findings);
    if (selection->options)
        reader->info.selected.options = selector->options = strdup(selection->options);
    fl_choose_tracks(selector);
    result = check_sieves(selector, true, error);
    if (result || (result = check_together(selector, error)))
        return result;
    for (size_t i = 0; i < reader->stream_count; i++)
        if (!selector->streams[i].left_out)
            survey(selector, i);
    fl_narrow(selector);
    selector->failed |= fl_reader_group_hosts(reader) != 0;
    fl_reader_count_losses(reader);
    note_limits(selector);
    return selector->failed ? fl_fail(error, -ENOMEM, "out of memory")
                            : check_sieves(selector, false, error);
}

void fl_selector_free(struct fl_selector *selector)
{
    if (!selector)
        return;
    for (size_t i = 0; i < selector->sieve_count; i++)
        fl_sieve_free(&selector->sieves[i]);
    for (size_t i = 0; selector->tracks && i < selector->track_count; i++) {
        fl_series_free(selector->tracks[i].series);
        free(selector->tracks[i].crossing);
    }
    for (size_t i = 0; selector->streams && i < selector->reader->stream_count; i++) {
        struct fl_stream_choice *choice = &selector->streams[i];
        while (choice->mark_count)
            fl_buffer_free(&choice->marks[--choice->mark_count].stored);
        free(choice->marks);
        free(choice->ticks);
    }
    for (size_t i = 0; selector->notes && i < MOST_NOTES; i++)
        free((char *)selector->notes[selector->first_own_note + i]);
    fl_dictionary_free(&selector->threads);
    fl_dictionary_free(&selector->open_scopes);
    free((void *)selector->notes);
    free(selector->whole_findings);
    free(selector->options);
    free(selector->filters);
    free(selector->sieves);
    free(selector->tracks);
    free(selector->streams);
    free(selector);
}

void fl_describe_selected(struct fl_buffer *out, const struct fl_run_info *run)
{
    const struct fl_selected *selected = &run->selected;
    size_t before = out->len;
    if (selected->from != FL_UNKNOWN || selected->to != FL_UNKNOWN) {
        int64_t from = fl_run_begin(run), to = fl_or(selected->to, fl_max(fl_run_end(run), from));
        fl_buffer_printf(out, "%s from %s to %s", fl_duration(to - from).text,
                         from ? fl_duration(from).text : "the start",
                         selected->to == FL_UNKNOWN ? "the end" : fl_duration(to).text);
    }
    for (size_t i = 0; i < selected->filter_count; i++)
        fl_buffer_printf(out, "%s%s=%s", out->len > before ? "; " : "", selected->filters[i].key,
                         selected->filters[i].values);
}
