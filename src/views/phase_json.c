#include "analysis/phase_at.h"

void fl_phase_json(struct fl_json *json, const struct fl_phase *phase)
{
    if (!phase->path_count) {
        fl_json_text(json, "phase_attribution", NULL);
        return;
    }
    fl_json_open(json, "phase_attribution", '{');
    fl_json_text(json, "phase_resolution", phase->unique ? "unique" : "ambiguous");
    fl_json_open(json, "phase_paths", '[');
    for (size_t i = 0; i < phase->path_count; i++)
        fl_json_text(json, NULL, phase->paths[i]);
    fl_json_close(json, ']');
    if (phase->unique) {
        fl_json_text(json, "phase_source", phase->source);
        fl_json_text(json, "phase_path", phase->path);
        fl_json_text(json, "scope_id", phase->scope_id);
        fl_json_integer(json, "thread_id", phase->thread_id);
        fl_json_text(json, "thread_name", phase->thread_name);
    } else if (phase->path && phase->path_count > 1) {
        fl_json_open(json, "phase_summary", '{');
        fl_json_text(json, "phase_path", phase->path);
        fl_json_text(json, "source", "heuristic");
        fl_json_close(json, '}');
    }
    fl_json_close(json, '}');
}
