/* Whether a run is still being recorded. */
#include <sys/stat.h>

#include "views/present/present.h"

/* A pack has the format of what was packed. */
static bool is_recording(const struct fl_input_info *input)
{
    struct stat status;
    return strcmp(input->format, "floodline") == 0 && input->file_count &&
           !stat(input->files[0], &status) && S_ISDIR(status.st_mode);
}

bool fl_run_can_grow(const struct fl_run_info *run)
{
    const struct fl_provenance *from = &run->provenance;
    bool recorded = !from->input_count;
    for (size_t i = 0; i < from->input_count; i++)
        recorded |= is_recording(&from->inputs[i]);
    return recorded && run->selected.to == FL_UNKNOWN;
}

bool fl_run_is_live(const struct fl_run_info *run)
{
    for (size_t i = 0; i < run->stream_count && fl_run_can_grow(run); i++)
        if (run->streams[i].state == FL_STREAM_GROWING)
            return true;
    return false;
}

int64_t fl_last_heard(const struct fl_run_info *run, const struct fl_stream_info *stream)
{
    if (run->wall_origin == FL_UNKNOWN || stream->last_time == FL_UNKNOWN)
        return FL_UNKNOWN;
    return fl_saturated_sum(run->wall_origin, stream->last_time);
}
