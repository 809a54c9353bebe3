#include "views/verdict.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "views/verdict_forms.h"

struct fl_request_lines fl_request_lines(int64_t bytes)
{
    bool whole = bytes % FL_GIB == 0;
    int64_t amount = bytes / (whole ? FL_GIB : FL_MIB);
    char unit = whole ? 'G' : 'M';
    struct fl_request_lines lines;
    snprintf(lines.slurm, sizeof lines.slurm, "#SBATCH --mem=%" PRId64 "%c", amount, unit);
    snprintf(lines.pbs, sizeof lines.pbs, "#PBS -l mem=%" PRId64 "%s", amount, whole ? "gb" : "mb");
    snprintf(lines.kubernetes, sizeof lines.kubernetes,
             "resources: {requests: {memory: %" PRId64 "%ci}, limits: {memory: %" PRId64 "%ci}}",
             amount, unit, amount, unit);
    return lines;
}

void fl_verdict_of(const struct fl_analysis *analysis, enum fl_verdict_form form,
                   struct fl_buffer *out)
{
    if (form == FL_VERDICT_JSON)
        fl_verdict_json(analysis, out);
    else
        fl_verdict_text(analysis, form == FL_VERDICT_BRIEF, out);
}

int fl_verdict(struct fl_reader *reader, enum fl_verdict_form form, struct fl_buffer *out)
{
    struct fl_analysis analysis;
    int result = fl_analyze(&analysis, reader);
    if (!result)
        fl_verdict_of(&analysis, form, out);
    fl_analysis_free(&analysis);
    return out->failed ? -ENOMEM : result;
}
