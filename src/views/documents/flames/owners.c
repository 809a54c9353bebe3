/* Whose flame graphs there are: "job", "rank:3" and "pid:4121@0", where 0 is the host. */
#include <inttypes.h>
#include <stdlib.h>

#include "views/documents/flames/flames.h"

enum {
    MOST_RANKS = 4096,
    MOST_PROCESSES = 128,
    MOST_FOLLOWED = 16,
    FEW_FOLLOWED = 6, /* where they can't all be */
};

/* One that a later recorder took over appears twice. */
static bool is_same(const struct fl_process_facts *a, const struct fl_process_facts *b)
{
    return a->pid == b->pid && a->node->stream->host == b->node->stream->host;
}

bool fl_owner_has(const struct fl_owner *owner, const struct fl_process_facts *process)
{
    if (owner->process)
        return is_same(owner->process, process);
    return owner->rank == FL_UNKNOWN || owner->rank == process->rank;
}

static bool is_suspect(const struct fl_analysis *analysis, const struct fl_owner *owner)
{
    for (size_t i = 0; i < analysis->finding_count; i++)
        if (analysis->findings[i].process && fl_owner_has(owner, analysis->findings[i].process))
            return true;
    return false;
}

static int by_rank(const void *left, const void *right)
{
    const struct fl_owner *a = left, *b = right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return (a->process > b->process) - (a->process < b->process);
}

/* While they are being listed, `followed` marks the suspects. */
static int most_telling_first(const void *left, const void *right)
{
    const struct fl_owner *a = left, *b = right;
    if (a->followed != b->followed)
        return b->followed - a->followed;
    if (a->process->peak_rss != b->process->peak_rss)
        return a->process->peak_rss < b->process->peak_rss ? 1 : -1;
    return by_rank(a, b);
}

/* Lists their ranks, and keeps only the processes that are not a whole rank. Returns how many. */
static size_t list_ranks(struct fl_flames *flames, struct fl_owner *processes, size_t count)
{
    size_t kept = 0;
    qsort(processes, count, sizeof *processes, by_rank);
    for (size_t first = 0, end; first < count; first = end) {
        int64_t rank = processes[first].rank;
        for (end = first + 1; end < count && processes[end].rank == rank;)
            end++;
        if (rank != FL_UNKNOWN && flames->owner_count <= MOST_RANKS && end - first < count)
            flames->owners[flames->owner_count++] = (struct fl_owner){ .rank = rank };
        for (size_t i = first; i < end && (rank == FL_UNKNOWN || end - first > 1); i++)
            if (processes[i].process->pid != FL_UNKNOWN)
                processes[kept++] = processes[i];
    }
    return kept;
}

int fl_owners_list(struct fl_flames *flames)
{
    const struct fl_facts *facts = flames->facts;
    struct fl_owner *processes = calloc(facts->process_count + 1, sizeof *processes);
    flames->owners = calloc(2 * facts->process_count + 1, sizeof *flames->owners);
    if (!processes || !flames->owners) {
        free(processes);
        return -ENOMEM;
    }
    flames->owners[flames->owner_count++] = (struct fl_owner){ .rank = FL_UNKNOWN };
    size_t count = 0;
    for (size_t i = 0; i < facts->process_count; i++)
        if (flames->processes[i].has_data)
            processes[count++] =
                (struct fl_owner){ facts->processes[i].rank, &facts->processes[i], false };
    count = count > 1 ? list_ranks(flames, processes, count) : 0;
    for (size_t i = 0; i < count; i++)
        processes[i].followed = is_suspect(&flames->view->analysis, &processes[i]);
    qsort(processes, count, sizeof *processes, most_telling_first);
    size_t first = flames->owner_count;
    for (size_t i = 0; i < count && flames->owner_count < first + MOST_PROCESSES; i++) {
        size_t same = first;
        while (same < flames->owner_count &&
               !is_same(flames->owners[same].process, processes[i].process))
            same++;
        processes[i].followed = false;
        if (same == flames->owner_count)
            flames->owners[flames->owner_count++] = processes[i];
    }
    free(processes);
    return 0;
}

size_t fl_owners_follow(struct fl_flames *flames)
{
    bool all = flames->owner_count <= MOST_FOLLOWED && !flames->only_suspects;
    size_t count = 1;
    flames->owners->followed = !flames->only_suspects;
    for (size_t i = 1; i < flames->owner_count && (all || count < FEW_FOLLOWED); i++) {
        struct fl_owner *owner = &flames->owners[i];
        owner->followed = all || is_suspect(&flames->view->analysis, owner);
        count += owner->followed;
        for (size_t at = 0; owner->followed && at < flames->facts->process_count; at++)
            flames->processes[at].followed |= fl_owner_has(owner, &flames->facts->processes[at]);
    }
    return count;
}

bool *fl_flames_tracks(const struct fl_flames *flames, bool only_followed)
{
    const struct fl_facts *facts = flames->facts;
    bool *tracks = calloc(facts->run->track_count + 1, sizeof *tracks);
    for (size_t i = 0; tracks && i < facts->run->track_count; i++) {
        const struct fl_process_facts *process = fl_facts_process(facts, facts->run->tracks[i]);
        const struct fl_flame_process *state = process ? fl_flames_process(flames, process) : NULL;
        tracks[i] = state && (only_followed ? state->followed : state->wanted);
    }
    return tracks;
}

static void put_id(struct fl_buffer *out, const struct fl_owner *owner)
{
    fl_buffer_clear(out);
    if (owner->process)
        fl_buffer_printf(out, "pid:%" PRId64, owner->process->pid);
    else if (owner->rank != FL_UNKNOWN)
        fl_buffer_printf(out, "rank:%" PRId64, owner->rank);
    else
        fl_buffer_puts(out, "job");
    if (owner->process) /* a host's name may be absent, or not even text */
        fl_buffer_printf(out, "@%zu", owner->process->node->stream->host);
}

int fl_owner_find(const struct fl_flames *flames, const char *id, struct fl_owner *owner,
                  struct fl_error *error)
{
    struct fl_buffer known = { 0 };
    *owner = (struct fl_owner){ .rank = FL_UNKNOWN };
    bool found = !id || !*id || strcmp(id, "job") == 0;
    for (size_t i = 0; !found && i < flames->facts->process_count; i++) {
        const struct fl_process_facts *process = &flames->facts->processes[i];
        *owner = (struct fl_owner){ process->rank, *id == 'p' ? process : NULL, false };
        put_id(&known, owner);
        size_t len = strchr(id, '@') ? SIZE_MAX : strcspn(fl_buffer_text(&known), "@");
        found = strncmp(id, fl_buffer_text(&known), len) == 0 && strlen(id) <= len;
    }
    fl_buffer_free(&known);
    return found ? 0
                 : fl_fail(error, -EINVAL,
                           "ids takes one of this run's owners, such as job, rank:3 or pid:4121");
}

void fl_owner_write_id(const struct fl_owner *owner, const char *key, struct fl_json *json)
{
    struct fl_buffer id = { 0 };
    put_id(&id, owner);
    json->out->failed |= id.failed;
    fl_json_text(json, key, fl_buffer_text(&id));
    fl_buffer_free(&id);
}

void fl_owners_write(const struct fl_flames *flames, struct fl_json *json)
{
    struct fl_buffer label = { 0 };
    fl_json_open(json, "owners", '[');
    for (size_t i = 0; i < flames->owner_count; i++) {
        const struct fl_owner *owner = &flames->owners[i];
        const struct fl_process_facts *process = owner->process;
        fl_buffer_clear(&label);
        if (process)
            fl_name_process(&label, flames->facts, process);
        else if (i)
            fl_buffer_printf(&label, "rank %" PRId64, owner->rank);
        fl_json_open(json, NULL, '{');
        fl_owner_write_id(owner, "id", json);
        fl_json_text(json, "label", i ? fl_buffer_text(&label) : "whole job");
        fl_json_text(json, "host", process ? process->node->name : NULL);
        fl_json_integer(json, "rank", owner->rank);
        fl_json_integer(json, "pid", process ? process->pid : FL_UNKNOWN);
        fl_json_flag(json, "suspect", i && is_suspect(&flames->view->analysis, owner));
        if (flames->slot_count)
            fl_json_flag(json, "followed", owner->followed);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    fl_buffer_free(&label);
}
