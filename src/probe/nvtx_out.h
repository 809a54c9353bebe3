/* Shows scopes to an NVTX 3 tool such as Nsight, as ranges in the domain FL_NVTX_DOMAIN. */
#ifndef FL_NVTX_OUT_H
#define FL_NVTX_OUT_H
#include <stdbool.h>
#include <stdint.h>

/* Whether the environment names a tool other than floodline's own library. Loads nothing. */
bool fl_nvtx_tool_named(void);
/* Loads that tool the first time, from any thread; false if it can't be used. Call the rest only
 * after this has returned true. */
bool fl_nvtx_load_tool(void);

void fl_nvtx_push(const char *name);
void fl_nvtx_pop(void);
uint64_t fl_nvtx_start(const char *name);
void fl_nvtx_end(uint64_t range);
void fl_nvtx_mark(const char *text);
#endif
