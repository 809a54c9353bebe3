/* Finds the scope of a message by its text, without locks and in fixed memory.
 *
 * Messages often hold a number that keeps changing, and must not use up the scopes of the rest of
 * the job. So the first FL_NVTX_EXACT_NAMES are kept as they are, the next FL_NVTX_FOLDED_NAMES
 * with '#' for their numbers, and the rest share one name. Long names reach these limits sooner. */
#ifndef FL_NVTX_NAMES_H
#define FL_NVTX_NAMES_H
#include <stdint.h>

#include "probe/probe.h"

enum {
    FL_NVTX_EXACT_NAMES = 16384,
    FL_NVTX_FOLDED_NAMES = 4096,
};

/* What a message without text is called. */
#define FL_NVTX_UNNAMED "(unnamed)"

/* In these two, `text` may be NULL. */
uint32_t fl_nvtx_scope_of_text(const struct fl_probe *probe, unsigned domain, const char *text);
void *fl_nvtx_register(unsigned domain, const char *text);

/* In these two, what fl_nvtx_register did not return has no text. */
uint32_t fl_nvtx_scope_of_handle(const struct fl_probe *probe, unsigned domain, const void *handle);
const char *fl_nvtx_text_of_handle(const void *handle);
#endif
