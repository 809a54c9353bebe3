/* The forms that verdict.c chooses between. */
#ifndef FL_VERDICT_FORMS_H
#define FL_VERDICT_FORMS_H
#include "analysis/analysis.h"
#include "analysis/kernels.h"
#include "base/json.h"

void fl_verdict_text(const struct fl_analysis *analysis, bool brief, struct fl_buffer *out);
/* Its first line, without "floodline: " and the newline. */
void fl_headline(const struct fl_analysis *analysis, struct fl_buffer *out);
/* The lines of the brief verdict that are neither findings nor notes. */
void fl_verdict_figures(const struct fl_analysis *analysis, struct fl_buffer *out);
void fl_finding_keys(struct fl_json *json, const struct fl_finding *finding);
void fl_finding_list(struct fl_json *json, const struct fl_analysis *analysis);
/* The members of a list that is already open. */
void fl_notes_json(struct fl_json *json, const struct fl_analysis *analysis);
void fl_verdict_json(const struct fl_analysis *analysis, struct fl_buffer *out);
void fl_verdict_keys(struct fl_json *json, const struct fl_analysis *analysis);
void fl_peak_lines(const struct fl_analysis *analysis, bool brief, struct fl_buffer *out);
void fl_host_table(const struct fl_facts *facts, struct fl_buffer *out);
void fl_memory_json(struct fl_json *json, const struct fl_analysis *analysis);

/* With so many ranks, rows that all say the same would bury the few that matter. */
static inline bool fl_is_crowded(const struct fl_facts *facts)
{
    return facts->ranks.count > 16;
}

/* Ends a table that does not show every row. */
static inline void fl_write_rest(struct fl_buffer *out, size_t count, size_t shown)
{
    if (count > shown)
        fl_buffer_printf(out, "  and %zu more; --json lists them all\n", count - shown);
}

/* The largest processes, the root, and those that findings name. */
void fl_process_table(const struct fl_analysis *analysis, struct fl_buffer *out);
bool fl_processes_say_anything(const struct fl_facts *facts);
/* "SIGKILL", "exit 1", "running" or "?". */
struct fl_label fl_process_ending(const struct fl_analysis *analysis,
                                  const struct fl_process_facts *process);
void fl_attempts_json(struct fl_json *json, const struct fl_analysis *analysis);
void fl_alerts_text(const struct fl_facts *facts, struct fl_buffer *out);
void fl_alerts_json(struct fl_json *json, const struct fl_facts *facts);
void fl_scope_lines(const struct fl_analysis *analysis, bool brief, struct fl_buffer *out);
void fl_scope_tables(const struct fl_analysis *analysis, struct fl_buffer *out);
void fl_scopes_json(struct fl_json *json, const struct fl_scope_facts *scopes,
                    struct fl_kernel_facts *kernels);
/* Its count, times and memory, as keys. */
void fl_scope_figures_json(struct fl_json *json, const struct fl_total *total);
void fl_gpu_line(const struct fl_facts *facts, struct fl_buffer *out);
void fl_gpu_tables(const struct fl_facts *facts, struct fl_buffer *out);
void fl_gpus_json(struct fl_json *json, const struct fl_gpus *gpus);
void fl_gpu_oom_table(const struct fl_analysis *analysis, struct fl_buffer *out);
void fl_gpu_ooms_json(struct fl_json *json, const struct fl_analysis *analysis);
void fl_heap_tables(const struct fl_facts *facts, struct fl_buffer *out);
void fl_heap_json(struct fl_json *json, const struct fl_facts *facts);

/* As JSON and tables spell these enums. */
extern const char *const fl_status_names[], *const fl_confidence_names[], *const fl_origin_names[];

/* Everything is escaped here, so the job's own words can go anywhere in a line. */
__attribute__((format(printf, 3, 4))) void fl_verdict_line(struct fl_buffer *out, const char *label,
                                                           const char *format, ...);
/* Appends a scope's name, safe for a terminal, and says so if it was inferred. */
void fl_name_scope(struct fl_buffer *out, const struct fl_scope *scope, size_t columns);
void fl_json_attrs(struct fl_json *json, const char *key, struct fl_attrs attrs);
/* The keys `file`, `line` and `function`. */
void fl_json_place(struct fl_json *json, const struct fl_place *place);

/* A memory request as each scheduler spells it. */
struct fl_request_lines {
    char slurm[48], pbs[48], kubernetes[112];
};
struct fl_request_lines fl_request_lines(int64_t bytes);
#endif
