#include "cli/selection_options.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "analysis/whole_run.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/spelling.h"
#include "recording/selection.h"

const struct fl_option fl_last_option = {
    .name = "last",
    .type = FL_OPTION_DURATION,
    .placeholder = "TIME",
    .least = 1,
    .help = "Read only this much time before the end, or before --to",
};

const struct fl_option fl_from_option = {
    .name = "from",
    .type = FL_OPTION_TEXT,
    .placeholder = "WHEN",
    .help = "Read from this time since the start, as in 1h30m, or from a date, as in "
            "2026-03-14T09:30",
};

const struct fl_option fl_to_option = {
    .name = "to",
    .type = FL_OPTION_TEXT,
    .placeholder = "WHEN",
    .help = "Read up to this time or date",
};

const struct fl_option fl_rank_option = {
    .name = "rank",
    .type = FL_OPTION_LIST,
    .placeholder = "LIST",
    .help = "Read only these ranks, as in 0,4-7",
};

const struct fl_option fl_host_option = {
    .name = "host",
    .type = FL_OPTION_LIST,
    .placeholder = "LIST",
    .help = "Read only these hosts, as in login1,node[01-04]",
};

const struct fl_option fl_filter_option = {
    .name = "filter",
    .type = FL_OPTION_LIST,
    .placeholder = "KEY=LIST",
    .help = "Read only this pid, command, gpu, thread, scope, stage or kernel, or what has this "
            "attribute. May be repeated",
};

/* Its filters point into the buffers. */
struct request {
    struct fl_selection selection;
    struct fl_filter filters[FL_MAX_LISTED];
    struct fl_buffer keys[FL_MAX_LISTED], values[FL_MAX_LISTED];
};

static const char *take_part(const char *text, const char *format, struct tm *parts)
{
    const char *rest = strptime(text, format, parts);
    return rest ? rest : text;
}

/* ISO 8601. Without a zone, it is local time. */
static bool parse_date(const char *text, int64_t *unix_time)
{
    struct tm parts = { .tm_isdst = -1 }, zone = { 0 };
    int64_t fraction = 0;
    if (!(text = strptime(text, "%Y-%m-%d", &parts)) || parts.tm_year < 70 || parts.tm_year > 300)
        return false;
    if (*text && (!strchr("Tt ", *text) || !(text = strptime(text + 1, "%H:%M", &parts))))
        return false;
    text = take_part(text, ":%S", &parts);
    if ((*text == '.' || *text == ',') && isdigit((unsigned char)text[1]))
        for (int64_t unit = FL_SECOND; isdigit((unsigned char)*++text);)
            fraction += (*text - '0') * (unit /= 10);
    bool local = !*text;
    if (*take_part(text, "%z", &zone))
        return false;
    int day = parts.tm_mday;
    *unix_time =
        ((local ? mktime(&parts) : timegm(&parts)) - zone.tm_gmtoff) * FL_SECOND + fraction;
    return parts.tm_mday == day;
}

static int parse_moment(const struct fl_arguments *arguments, const struct fl_option *option,
                        struct fl_moment *moment, struct fl_error *error)
{
    const char *text = fl_option_value(arguments, option).text;
    *moment = (struct fl_moment){ FL_UNKNOWN, false };
    if (!text || fl_parse_duration(text, &moment->time) ||
        (moment->dated = parse_date(text, &moment->time)))
        return 0;
    return fl_fail(error, -EINVAL,
                   "--%s takes a time since the start such as 90s or 1h30m, or a date such as "
                   "2026-03-14T09:30, not '%s'",
                   option->name, text);
}

static int parse_window(const struct fl_arguments *arguments, struct fl_selection *selection,
                        struct fl_error *error)
{
    struct fl_value last = fl_option_value(arguments, &fl_last_option);
    struct fl_moment *from = &selection->from, *to = &selection->to;
    selection->last = last.text ? last.number : FL_UNKNOWN;
    if (parse_moment(arguments, &fl_from_option, from, error) ||
        parse_moment(arguments, &fl_to_option, to, error))
        return -EINVAL;
    if (last.text && from->time != FL_UNKNOWN)
        return fl_fail(error, -EINVAL, "--last and --from both say where to start; give one");
    if (from->dated == to->dated && from->time > fl_or(to->time, INT64_MAX))
        return fl_fail(error, -EINVAL, "--from is later than --to");
    return 0;
}

static bool is_number_list(const char *text)
{
    for (char *end;; text = end + 1) {
        text += strspn(text, " ");
        if (!isdigit((unsigned char)*text))
            return false;
        long long first = strtoll(text, &end, 10);
        if (*end == '-' && (!isdigit((unsigned char)end[1]) || strtoll(end + 1, &end, 10) < first))
            return false;
        if (*end != ',')
            return !*end;
    }
}

/* The verdict and the tables have other words for some keys. */
static const struct {
    const char *word, *key;
} key_words[] = {
    { "pid", "pid" },       { "rank", "rank" },     { "host", "host" },   { "command", "command" },
    { "gpu", "gpu" },       { "thread", "thread" }, { "scope", "scope" }, { "stage", "stage" },
    { "kernel", "kernel" }, { "phase", "scope" },   { "span", "scope" },  { "range", "scope" },
    { "process", "pid" },   { "tid", "thread" },    { "device", "gpu" },  { "node", "host" },
    { "hostname", "host" },
};

static void resolve_key(const char **key, size_t *len)
{
    for (size_t i = 0; i < FL_COUNT(key_words); i++) {
        if (strlen(key_words[i].word) == *len && strncasecmp(key_words[i].word, *key, *len) == 0) {
            *key = key_words[i].key;
            *len = strlen(*key);
            return;
        }
    }
}

const char *fl_filter_key(const char *word)
{
    size_t len = strlen(word);
    resolve_key(&word, &len);
    return word;
}

/* Values of one key add up. */
static int add_filter(struct request *request, const char *key, size_t key_len, const char *values,
                      struct fl_error *error)
{
    size_t at = 0, *count = &request->selection.filter_count;
    resolve_key(&key, &key_len);
    while (at < *count &&
           (request->keys[at].len != key_len || memcmp(request->keys[at].data, key, key_len) != 0))
        at++;
    if (at == *count)
        fl_buffer_append(&request->keys[(*count)++], key, key_len);
    fl_buffer_printf(&request->values[at], "%s%s", request->values[at].len ? "," : "", values);
    if (request->keys[at].failed || request->values[at].failed)
        return fl_fail(error, -ENOMEM, "out of memory");
    key = request->keys[at].data;
    request->filters[at] = (struct fl_filter){ key, request->values[at].data };
    if ((strcmp(key, "rank") == 0 || strcmp(key, "pid") == 0) && !is_number_list(values))
        return fl_fail(error, -EINVAL, "%ss are numbers and ranges such as 0,4-7, not '%s'", key,
                       values);
    return 0;
}

/* Free the request either way. */
static int parse(const struct fl_arguments *arguments, struct request *request,
                 struct fl_error *error)
{
    *request = (struct request){ .selection.filters = request->filters };
    int result = parse_window(arguments, &request->selection, error);
    for (size_t i = 0; i < arguments->listed_count && !result; i++) {
        const struct fl_option *option = arguments->listed[i].option;
        const char *text = arguments->listed[i].text;
        size_t key_len = strcspn(text, "=");
        if (option == &fl_rank_option || option == &fl_host_option)
            result = add_filter(request, option->name, strlen(option->name), text, error);
        else if (option == &fl_filter_option && key_len && text[key_len] && text[key_len + 1])
            result = add_filter(request, text, key_len, text + key_len + 1, error);
        else if (option == &fl_filter_option)
            result =
                fl_fail(error, -EINVAL, "--filter takes KEY=LIST, as in gpu=0,1, not '%s'", text);
    }
    return result;
}

static void free_request(struct request *request)
{
    for (size_t i = 0; i < request->selection.filter_count; i++) {
        fl_buffer_free(&request->keys[i]);
        fl_buffer_free(&request->values[i]);
    }
}

int fl_check_selection(const struct fl_arguments *arguments, struct fl_error *error)
{
    struct request request;
    int result = parse(arguments, &request, error);
    free_request(&request);
    return result;
}

struct key_search {
    struct fl_spelling spelling;
    bool found;
};

static void consider_key(void *context, const char *key)
{
    struct key_search *search = context;
    search->found |= strcmp(key, search->spelling.typed) == 0;
    if (!search->found)
        fl_spelling_consider(&search->spelling, key);
}

static int check_key(const struct fl_reader *reader, const char *key, struct fl_error *error)
{
    struct key_search search = { .spelling.typed = key };
    for (size_t i = 0; i < FL_COUNT(key_words); i++)
        consider_key(&search, key_words[i].word);
    fl_attribute_keys(reader, consider_key, &search);
    if (search.found)
        return 0;
    if (search.spelling.nearest)
        return fl_fail(error, -EINVAL, "unknown key '%s' in --filter; did you mean '%s'?", key,
                       search.spelling.nearest);
    return fl_fail(
        error, -EINVAL,
        "unknown key '%s' in --filter; use pid, rank, host, command, gpu, thread, scope, "
        "stage, kernel, or an attribute from 'export --format csv --table tracks'",
        key);
}

static void repeat_option(struct fl_buffer *out, const struct fl_option *option, const char *text)
{
    if (!text)
        return;
    fl_buffer_printf(out, " --%s ", option->name);
    fl_text_for_shell(out, text);
}

static void repeat_options(struct fl_buffer *out, const struct fl_arguments *arguments)
{
    const struct fl_option *window[] = { &fl_last_option, &fl_from_option, &fl_to_option };
    for (size_t i = 0; i < FL_COUNT(window); i++)
        repeat_option(out, window[i], fl_option_value(arguments, window[i]).text);
    for (size_t i = 0; i < arguments->listed_count; i++) {
        const struct fl_option *option = arguments->listed[i].option;
        if (option == &fl_rank_option || option == &fl_host_option || option == &fl_filter_option)
            repeat_option(out, option, arguments->listed[i].text);
    }
}

static int narrow(struct fl_reader *reader, struct fl_selection selection, bool judged,
                  struct fl_error *error)
{
    struct fl_buffer findings = { 0 };
    int result = judged ? fl_list_whole_findings(reader, &findings) : 0;
    selection.whole_findings = judged ? fl_buffer_text(&findings) : NULL;
    result = result ? fl_fail(error, result, "out of memory")
                    : fl_reader_select(reader, &selection, error);
    fl_buffer_free(&findings);
    return result;
}

/* It takes the place of a filter with its key. No character of the value is special. */
static int add_exact(struct request *request, const struct fl_filter *exact, struct fl_error *error)
{
    size_t at = 0;
    int result = add_filter(request, exact->key, strlen(exact->key), "0", error);
    if (result)
        return result;
    while (strcmp(request->filters[at].key, exact->key) != 0)
        at++;
    struct fl_buffer *pattern = &request->values[at];
    fl_buffer_clear(pattern);
    for (const char *c = exact->values; *c; c++)
        fl_buffer_printf(pattern, "%s%c", isascii(*c) ? "\\" : "", *c);
    request->filters[at].values = pattern->data;
    return pattern->failed ? fl_fail(error, -ENOMEM, "out of memory") : 0;
}

struct fl_reader *fl_select(const struct fl_arguments *arguments, struct fl_reader *reader)
{
    return fl_select_part(arguments, reader, NULL);
}

struct fl_reader *fl_select_part(const struct fl_arguments *arguments, struct fl_reader *reader,
                                 const struct fl_filter *exact)
{
    if (!reader)
        return NULL;
    struct request request;
    struct fl_error error;
    const struct fl_selection *selection = &request.selection;
    int result = parse(arguments, &request, &error);
    if (!result && exact)
        result = add_exact(&request, exact, &error);
    struct fl_buffer options = { 0 };
    repeat_options(&options, arguments);
    request.selection.options = fl_buffer_text(&options);
    for (size_t i = 0; i < selection->filter_count && !result; i++)
        result = check_key(reader, request.filters[i].key, &error);
    if (!result && (selection->filter_count || selection->last != FL_UNKNOWN ||
                    selection->from.time != FL_UNKNOWN || selection->to.time != FL_UNKNOWN))
        result = narrow(reader, *selection, !exact && !arguments->command->finds_nothing, &error);
    fl_buffer_free(&options);
    free_request(&request);
    if (!result)
        return reader;
    fl_say("%s", error.text);
    fl_reader_close(reader);
    return NULL;
}

void fl_say_selected(const struct fl_reader *reader)
{
    struct fl_buffer text = { 0 };
    fl_describe_selected(&text, fl_reader_info(reader));
    if (text.len)
        fl_say("only %s", fl_buffer_text(&text));
    fl_buffer_free(&text);
}
