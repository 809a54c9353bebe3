/* A recorder that is elected after another's death writes a new stream, in which the processes that
 * lived on appear again. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/facts.h"
#include "base/array.h"
#include "recording/dictionary.h"

static uint32_t identify(struct fl_dictionary *ids, const struct fl_process_facts *process,
                         bool may_add)
{
    int64_t key[] = { process->pid, fl_attrs_number(process->track->attrs, "start_ticks") };
    return fl_dictionary_id(ids, key, sizeof key, may_add);
}

/* One that is not found again ended while nobody looked. */
static int join_processes(struct fl_facts *facts, const struct fl_node *node)
{
    const struct fl_node *next = node->successor;
    struct fl_process_facts *earlier = facts->processes + node->first_process;
    struct fl_process_facts **open = calloc(node->process_count + 1, sizeof(void *));
    struct fl_dictionary ids = { 0 };
    int result = open ? 0 : -ENOMEM;
    for (size_t i = 0; i < node->process_count && !result; i++) {
        if (earlier[i].end != FL_UNKNOWN)
            continue;
        earlier[i].end = fl_or(node->stream->last_time, 0);
        uint32_t id = identify(&ids, &earlier[i], true);
        if (id == FL_NO_ID)
            result = -ENOMEM;
        else
            open[id] = &earlier[i];
    }
    for (size_t i = 0; i < next->process_count && !result; i++) {
        struct fl_process_facts *later = &facts->processes[next->first_process + i];
        uint32_t id = identify(&ids, later, false);
        if (id == FL_NO_ID)
            continue;
        open[id]->continued = true;
        open[id]->exit_code = 0; /* so that nothing takes the end of its stream for a death */
        later->start = fl_min(later->start, open[id]->start);
        later->peak_rss = fl_max(later->peak_rss, open[id]->peak_rss);
        later->peak_own = fl_max(later->peak_own, open[id]->peak_own);
        later->probed |= open[id]->probed;
        later->rank = fl_or(later->rank, open[id]->rank);
    }
    fl_dictionary_free(&ids);
    free((void *)open);
    return result;
}

/* A host that was reached again names no predecessor, but has only one remote recorder. */
static bool continues(const struct fl_node *later, const struct fl_node *node)
{
    if (fl_is_remote(node))
        return later->name && node->name && strcmp(later->name, node->name) == 0 &&
               fl_is_remote(later);
    return later->job &&
           strcmp(fl_attrs_text(later->job->attrs, "succeeds", ""), node->stream->name) == 0;
}

static void find_successor(struct fl_facts *facts, struct fl_node *node)
{
    struct fl_node *next = NULL;
    /* That it is younger also keeps a forged file from making a cycle. */
    for (const struct fl_stream_info *each = facts->run->hosts[node->stream->host]; each;
         each = each->next_on_host) {
        struct fl_node *other = &facts->nodes[each - facts->run->streams];
        if (!other->predecessor && each->origin > node->stream->origin &&
            (!next || each->origin < next->stream->origin) && continues(other, node))
            next = other;
    }
    node->successor = next;
    if (next)
        next->predecessor = node;
}

int fl_join_streams(struct fl_facts *facts)
{
    for (size_t i = 0; i < facts->node_count; i++)
        if (fl_breaks_off(&facts->nodes[i]))
            find_successor(facts, &facts->nodes[i]);
    int result = 0;
    for (size_t i = 0; i < facts->node_count; i++)
        for (const struct fl_node *node = &facts->nodes[i];
             !facts->nodes[i].predecessor && node->successor && !result; node = node->successor)
            result = join_processes(facts, node);
    return result;
}

bool fl_is_remote(const struct fl_node *node)
{
    return node->job && strcmp(fl_attrs_text(node->job->attrs, "mode", ""), "remote") == 0;
}

bool fl_breaks_off(const struct fl_node *node)
{
    bool ended = node->job && fl_attrs_number(node->job->attrs, "end") != FL_UNKNOWN;
    bool detached = node->job && node->stream->state == FL_STREAM_FINISHED &&
                    strcmp(fl_attrs_text(node->job->attrs, "mode", ""), "attach") == 0;
    return !ended && !detached && !node->successor && !node->imported_from &&
           node->stream->state != FL_STREAM_GROWING;
}
