/* Notes on the hosts of --hosts that were not recorded, or not to the end. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/analysis.h"

enum {
    MAX_TOLD = 3, /* with their reasons */
    MAX_NAMED = 12
};

struct names {
    struct fl_buffer text;
    size_t count;
};

static void add_name(struct names *names, const char *name)
{
    if (names->count++ < MAX_NAMED)
        fl_buffer_printf(&names->text, "%s%s", names->text.len ? ", " : "", name);
}

static const char *spell(struct names *names)
{
    if (names->count > MAX_NAMED)
        fl_buffer_printf(&names->text, " and %zu more", names->count - MAX_NAMED);
    return fl_buffer_text(&names->text);
}

static void tell(struct fl_analysis *analysis, struct fl_attrs node)
{
    const char *name = fl_attrs_text(node, "name", "?"), *state = fl_attrs_text(node, "state", "");
    const char *reason = fl_attrs_text(node, "reason", "");
    struct fl_label since = fl_duration(fl_attrs_number(node, "since"));
    if (strcmp(state, "unreachable") == 0)
        fl_add_note(analysis, "node %s was not recorded: %s", name, reason);
    else if (strcmp(state, "lost") == 0)
        fl_add_note(analysis, "node %s was lost at %s: %s; what it had sent is kept", name,
                    since.text, reason);
    else if (fl_attrs_number(node, "resumed") != FL_UNKNOWN)
        fl_add_note(analysis, "node %s was lost from %s to %s: %s", name, since.text,
                    fl_duration(fl_attrs_number(node, "resumed")).text, reason);
    else
        fl_add_note(analysis, "node %s was late: %s", name, reason);
}

static void note_troubles(struct fl_analysis *analysis)
{
    const struct fl_run_info *run = analysis->facts.run;
    struct names others = { 0 };
    size_t told = 0;
    /* A node that was lost may be why the job failed, so those come first. */
    for (int lost = 1; lost >= 0; lost--) {
        for (size_t i = 0; i < run->track_count; i++) {
            struct fl_attrs node = run->tracks[i]->attrs;
            if (!fl_track_is(run->tracks[i], "node") || !fl_attrs_text(node, "reason", NULL) ||
                (strcmp(fl_attrs_text(node, "state", ""), "lost") == 0) != lost)
                continue;
            if (told++ < MAX_TOLD)
                tell(analysis, node);
            else
                add_name(&others, fl_attrs_text(node, "name", "?"));
        }
    }
    if (others.count)
        fl_add_note(analysis, "also not recorded in full: %s; 'analyze --json' has the reasons",
                    spell(&others));
    fl_buffer_free(&others.text);
}

static int note_empty_nodes(struct fl_analysis *analysis)
{
    const struct fl_facts *facts = &analysis->facts;
    if (!facts->node_count || fl_is_selected(facts->run))
        return 0;
    bool *used = calloc(facts->node_count, sizeof *used);
    if (!used)
        return -ENOMEM;
    for (size_t i = 0; i < facts->process_count; i++)
        used[facts->processes[i].node - facts->nodes] = true;
    struct names empty = { 0 };
    for (size_t i = 0; i < facts->node_count; i++) {
        const struct fl_node *node = &facts->nodes[i];
        if (!used[i] && fl_is_remote(node) && node->stream->state == FL_STREAM_FINISHED &&
            fl_is_first_on_host(facts, node))
            add_name(&empty, node->name);
    }
    if (empty.count)
        fl_add_note(analysis,
                    "no process of the job was seen on %s; if any ran there, its launcher must "
                    "pass on FLOODLINE_MARK",
                    spell(&empty));
    fl_buffer_free(&empty.text);
    free(used);
    return 0;
}

int fl_find_lost_nodes(struct fl_analysis *analysis)
{
    note_troubles(analysis);
    return note_empty_nodes(analysis);
}
