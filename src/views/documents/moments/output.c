/* The document `output`: the job's lines, searched. */
#include <errno.h>
#include <stdlib.h>

#include "analysis/crashes.h"
#include "views/documents/moments/latest.h"
#include "views/documents/moments/lines.h"
#include "views/documents/owners.h"

enum {
    USUAL_LIMIT = 1000,
    HIGHEST_LIMIT = 50000,
    GLIMPSE_BYTES = 160,
    MOST_RANKS = 1 << 16,
};

struct stretch {
    int64_t time, count;
    char glimpse[GLIMPSE_BYTES]; /* of its first line */
};

struct search {
    const struct fl_query *query;
    struct fl_whereabouts *where;
    bool by_rank, by_stream;
    /* Those from `at` on are kept with negated times, so that the earliest stay. */
    struct fl_latest_items before, after;
    struct stretch *stretches;
    bool *ranks; /* that printed */
    int64_t order, without_rank;
};

static const char *stream_of(const struct fl_track *console)
{
    return fl_attrs_text(console->attrs, "name", "output");
}

static int64_t rank_of(const struct search *search, const struct fl_track *console,
                       const char *text)
{
    return fl_or(fl_rank_of_line(console, text), search->where[console->index].rank);
}

static bool matches(const struct search *search, const struct fl_line *line, int64_t rank)
{
    const struct fl_query *query = search->query;
    return (!search->by_stream || fl_ids_name(query->ids, stream_of(line->track))) &&
           (!query->text || strcasestr(line->text, query->text)) &&
           (!search->by_rank || fl_ids_name_rank(query->ids, rank));
}

static void take_line(void *context, const struct fl_line *line)
{
    struct search *search = context;
    const struct fl_query *query = search->query;
    if (line->time < query->from || line->time > query->to)
        return;
    int64_t rank = rank_of(search, line->track, line->text);
    if (rank >= 0 && rank < MOST_RANKS)
        search->ranks[rank] = true;
    search->without_rank += rank == FL_UNKNOWN;
    if (!matches(search, line, rank))
        return;
    size_t len = strlen(line->text);
    struct stretch *stretch = &search->stretches[fl_stretch_of(query, line->time)];
    if (!stretch->count++ || line->time < stretch->time || (len && !*stretch->glimpse)) {
        size_t shown = len < GLIMPSE_BYTES ? len : GLIMPSE_BYTES - 1;
        while (shown && (line->text[shown] & 0xc0) == 0x80)
            shown--;
        stretch->time = line->time;
        memcpy(stretch->glimpse, line->text, shown);
        stretch->glimpse[shown] = 0;
    }
    int64_t sign = query->at != FL_UNKNOWN && line->time >= query->at ? -1 : 1;
    fl_latest_items_offer(sign > 0 ? &search->before : &search->after, sign * line->time,
                          sign * ++search->order, line->track, line->text, len);
}

static void write_line(struct fl_json *json, const struct search *search,
                       const struct fl_moment_item *item, int64_t time)
{
    const char *text = fl_buffer_text(&item->bytes);
    fl_json_open(json, NULL, '{');
    fl_json_seconds(json, "time_s", time);
    fl_json_text(json, "host", search->where[item->track->index].host);
    fl_json_integer(json, "rank", rank_of(search, item->track, text));
    fl_json_text(json, "stream", stream_of(item->track));
    fl_json_text(json, "text", text);
    fl_json_close(json, '}');
}

static void write_lines(struct fl_json *json, const struct search *search)
{
    const struct fl_latest_items *before = &search->before, *after = &search->after;
    fl_json_integer(json, "count", before->offered + after->offered);
    fl_json_integer(json, "before", before->offered - (int64_t)before->count);
    fl_json_open(json, "lines", '[');
    for (size_t i = 0; i < before->count; i++)
        write_line(json, search, &before->items[i], before->items[i].time);
    for (size_t i = after->count; i--;)
        write_line(json, search, &after->items[i], -after->items[i].time);
    fl_json_close(json, ']');
}

static void write_survey(struct fl_json *json, const struct search *search,
                         const struct fl_run_info *run)
{
    int64_t thinned = FL_UNKNOWN;
    for (size_t i = 0; i < run->stream_count; i++)
        thinned = fl_max(thinned, run->streams[i].thinned_until);
    fl_json_seconds(json, "thinned_until_s", thinned);
    fl_json_integer(json, "without_rank", search->without_rank);
    fl_json_text(json, "note",
                 search->by_rank && search->without_rank
                     ? "lines that have no rank are left out, as where a launcher such as torchrun "
                       "joins its ranks' output without labels: ask without rank:N to get them"
                     : NULL);
    fl_json_open(json, "ranks", '[');
    for (int64_t rank = 0; rank < MOST_RANKS; rank++)
        if (search->ranks[rank])
            fl_json_integer(json, NULL, rank);
    fl_json_close(json, ']');
    fl_json_open(json, "stretches", '[');
    for (size_t i = 0; i < search->query->points; i++) {
        const struct stretch *stretch = &search->stretches[i];
        if (!stretch->count)
            continue;
        fl_json_open(json, NULL, '{');
        fl_json_seconds(json, "time_s", stretch->time);
        fl_json_integer(json, "count", stretch->count);
        fl_json_text(json, "text", stretch->glimpse);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

static int write_output(struct fl_view *view, const struct fl_query *query, struct fl_json *json)
{
    const struct fl_run_info *run = fl_reader_info(view->reader);
    const char *ids = query->ids ? query->ids : "";
    size_t limit = fl_limit_of(query, USUAL_LIMIT, HIGHEST_LIMIT);
    size_t after = query->at == FL_UNKNOWN ? 0 : (limit + 1) / 2;
    struct search search = {
        .query = query,
        .where = fl_place_tracks(&view->analysis.facts),
        .by_rank = strstr(ids, "rank:"),
        .by_stream =
            fl_ids_name(ids, "stdout") || fl_ids_name(ids, "stderr") || fl_ids_name(ids, "output"),
        .before.most = limit - after,
        .after.most = after,
        .stretches = calloc(query->points, sizeof *search.stretches),
        .ranks = calloc(MOST_RANKS, sizeof *search.ranks),
    };
    struct fl_time_range range = { query->from, query->to };
    int result = search.where && search.stretches && search.ranks
                     ? fl_visit_lines(view, range, take_line, &search)
                     : -ENOMEM;
    if (!result && (fl_latest_items_sort(&search.before) || fl_latest_items_sort(&search.after)))
        result = -ENOMEM;
    if (!result) {
        write_lines(json, &search);
        write_survey(json, &search, run);
        result = (int)(search.before.count + search.after.count);
    }
    fl_latest_items_free(&search.before);
    fl_latest_items_free(&search.after);
    fl_whereabouts_free(search.where, run->track_count);
    free(search.stretches);
    free(search.ranks);
    return result;
}

static bool is_stream(const char *id)
{
    return fl_ids_name("stdout,stderr,output", id);
}

static int answer(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                  struct fl_error *error)
{
    int result = fl_check_ids(query->ids, is_stream, "stdout, stderr or output", error);
    return result ? result : (int)fl_min(write_output(view, query, json), 0);
}

static int embed(struct fl_view *view, struct fl_page *page, size_t room)
{
    return fl_store_fitting(view, page, "output", room, HIGHEST_LIMIT, write_output);
}

const struct fl_document fl_output_document = {
    .name = "output",
    .answer = answer,
    .embed = embed,
    .share = 3,
    .forget = fl_forget_lines,
};
