#include "views/http/query.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "views/http/request.h"

#define MAX_SECONDS 1e9 /* so that the difference of two times fits */

enum {
    MAX_LIMIT = 100000
};

enum parameter {
    FROM,
    TO,
    AT,
    POINTS,
    LIMIT,
    IDS,
    TEXT,
    TOKEN,
    PARAMETERS
};

static const char *const names[PARAMETERS] = { "from",  "to",  "at", "points",
                                               "limit", "ids", "q",  "token" };

static bool consists_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

static int parse_time(char *const *values, enum parameter which, int64_t *time,
                      struct fl_error *error)
{
    char *text = values[which], *end;
    if (!text)
        return 0;
    double seconds = strtod(text, &end);
    if (!consists_of(text, "0123456789.eE+-") || *end || fabs(seconds) > MAX_SECONDS)
        return fl_fail(error, -EINVAL, "%s takes seconds since the run's start, not '%.60s'",
                       names[which], text);
    *time = llround(seconds * FL_SECOND);
    return 0;
}

static int parse_count(char *const *values, enum parameter which, size_t most, size_t *count,
                       struct fl_error *error)
{
    const char *text = values[which];
    if (!text)
        return 0;
    *count = strtoul(text, NULL, 10);
    if (!consists_of(text, "0123456789") || *count < 1 || *count > most)
        return fl_fail(error, -EINVAL, "%s takes a whole number from 1 to %zu, not '%.60s'",
                       names[which], most, text);
    return 0;
}

static int take_pair(char *pair, char **values, struct fl_error *error)
{
    /* A token has no spaces, and is often pasted as it is. */
    if (strncmp(pair, "token=", strlen("token=")) != 0)
        for (char *plus = pair; (plus = strchr(plus, '+'));)
            *plus = ' ';
    char *name = strsep(&pair, "=");
    if (!fl_http_decode(name) || (pair && !fl_http_decode(pair)))
        return fl_fail(error, -EINVAL, "a %% must be followed by two hex digits, other than 00");
    size_t which = 0;
    while (which < PARAMETERS && strcmp(name, names[which]) != 0)
        which++;
    if (which == PARAMETERS)
        return fl_fail(
            error, -EINVAL,
            "unknown parameter '%.60s'; there are from, to, at, points, limit, ids and q", name);
    if (!pair || values[which])
        return fl_fail(error, -EINVAL, "%s takes one value", name);
    values[which] = pair;
    return 0;
}

static const char *unless_empty(const char *text)
{
    return text && *text ? text : NULL;
}

int fl_http_parse_query(char *text, struct fl_http_query *query, struct fl_error *error)
{
    char *values[PARAMETERS] = { 0 };
    struct fl_error later;
    bool bad = false;
    for (char *pair; (pair = strsep(&text, "&"));)
        if (*pair && take_pair(pair, values, bad ? &later : error))
            bad = true;
    *query = (struct fl_http_query){
        .asked = { FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN, .ids = unless_empty(values[IDS]),
                   .text = unless_empty(values[TEXT]) },
        .token = values[TOKEN],
    };
    struct fl_query *asked = &query->asked;
    if (bad || parse_time(values, FROM, &asked->from, error) ||
        parse_time(values, TO, &asked->to, error) || parse_time(values, AT, &asked->at, error) ||
        parse_count(values, POINTS, FL_MAX_STRETCHES, &asked->points, error) ||
        parse_count(values, LIMIT, MAX_LIMIT, &asked->limit, error))
        return -EINVAL;
    if (asked->from >= fl_or(asked->to, INT64_MAX))
        return fl_fail(error, -EINVAL, "from must be earlier than to");
    return 0;
}

struct fl_query fl_http_complete_query(struct fl_query asked, struct fl_query whole)
{
    if (asked.from == FL_UNKNOWN)
        asked.from = fl_min(whole.from, fl_or(asked.to, whole.to) - FL_MICROSECOND);
    if (asked.to == FL_UNKNOWN)
        asked.to = fl_max(whole.to, asked.from + FL_MICROSECOND);
    if (!asked.points)
        asked.points = whole.points;
    return asked;
}
