#include "views/node_forms.h"

#include <string.h>

void fl_remote_nodes_json(struct fl_json *json, const struct fl_run_info *run)
{
    fl_json_open(json, "nodes", '[');
    for (size_t i = 0; i < run->track_count; i++) {
        struct fl_attrs node = run->tracks[i]->attrs;
        if (!fl_track_is(run->tracks[i], "node") ||
            strcmp(fl_attrs_text(node, "state", ""), "alias") == 0)
            continue;
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "host", fl_attrs_text(node, "name", NULL));
        fl_json_text(json, "state", fl_attrs_text(node, "state", NULL));
        fl_json_text(json, "reason", fl_attrs_text(node, "reason", NULL));
        fl_json_seconds(json, "time_s", fl_attrs_number(node, "since"));
        fl_json_seconds(json, "resumed_s", fl_attrs_number(node, "resumed"));
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}
