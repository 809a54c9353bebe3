#include "views/documents/owners.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "views/html/page.h"

enum {
    USUAL_ENTRY_BYTES = 32 /* of a page */
};

void fl_owner_keys(struct fl_json *json, const struct fl_whereabouts *where)
{
    fl_json_text(json, "host", where->host);
    fl_json_integer(json, "rank", where->rank);
    fl_json_integer(json, "pid", where->pid);
}

void fl_range_json(struct fl_json *json, int64_t from, int64_t to)
{
    fl_json_open(json, NULL, '{');
    fl_json_seconds(json, "from_s", from);
    fl_json_seconds(json, "to_s", to);
    fl_json_close(json, '}');
}

bool fl_ids_name(const char *ids, const char *id)
{
    for (const char *at = ids; *at; at += *at == ',') {
        size_t len = strcspn(at, ",");
        if (strncmp(at, id, len) == 0 && !id[len])
            return true;
        at += len;
    }
    return false;
}

bool fl_ids_name_rank(const char *ids, int64_t rank)
{
    char id[32];
    snprintf(id, sizeof id, "rank:%" PRId64, rank);
    return rank != FL_UNKNOWN && fl_ids_name(ids, id);
}

int fl_check_ids(const char *ids, bool (*passes)(const char *id), const char *others,
                 struct fl_error *error)
{
    for (const char *at = ids ? ids : ""; *at; at += *at == ',') {
        size_t len = strcspn(at, ",");
        char id[32];
        snprintf(id, sizeof id, "%.*s", (int)fl_min((int64_t)len, sizeof id), at);
        const char *number = fl_starts_with(id, "rank:") ? id + strlen("rank:") : "";
        if ((!*number || number[strspn(number, "0123456789")]) && !passes(id))
            return fl_fail(error, -EINVAL, "ids has '%s', but takes rank:N and %s", id, others);
        at += len;
    }
    return 0;
}

int fl_store_fitting(struct fl_view *view, struct fl_page *page, const char *name, size_t room,
                     size_t most,
                     int (*write)(struct fl_view *view, const struct fl_query *query,
                                  struct fl_json *json))
{
    struct fl_query query = fl_whole_query(view);
    struct fl_buffer out = { 0 };
    int written = 0;
    query.limit = (size_t)fl_min((int64_t)most, (int64_t)room / USUAL_ENTRY_BYTES);
    while (query.limit) {
        struct fl_json json = { .out = &out, .compact = true };
        query.points = (size_t)fl_min((int64_t)query.limit / 4 + 1, FL_MAX_STRETCHES / 2);
        fl_buffer_clear(&out);
        fl_json_open(&json, NULL, '{');
        written = write(view, &query, &json);
        fl_json_close(&json, '}');
        if (written <= 0 || fl_page_part(page, name, &out, room))
            break;
        query.limit = (size_t)fl_min(written, (int64_t)query.limit) / 2;
    }
    fl_buffer_free(&out);
    return written < 0 ? written : 0;
}
