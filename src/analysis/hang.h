/* What hang.c has found out, for hang_report.c to put into words. */
#ifndef FL_HANG_H
#define FL_HANG_H
#include "analysis/analysis.h"
#include "analysis/standstill.h"

struct fl_hang {
    const struct fl_silence_facts *silence;
    int64_t length;
    bool warned;
    bool all_run; /* several ranks do, and no stack says where */
    enum fl_confidence confidence;
    struct fl_standstill standstill;
    const struct fl_process_facts *process;  /* that is stuck */
    const struct fl_process_facts *departed; /* that it seems to wait for; or NULL */
    const char *scope;                       /* or NULL */
};

void fl_report_hang(struct fl_analysis *analysis, const struct fl_hang *hang);
#endif
