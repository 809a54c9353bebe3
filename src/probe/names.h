/* The scopes that this process has defined. Forks inherit them, and they outlast any recorder. */
#ifndef FL_PROBE_NAMES_H
#define FL_PROBE_NAMES_H
#include <stdbool.h>
#include <stddef.h>

#include "recording/ring.h"
#include "recording/scope.h"

/* For each id, a hash of its stage; 0 if it has none. */
extern __attribute__((visibility("hidden"))) uint32_t fl_stage_of[FL_MAX_SCOPES + 1];

/* Never 0. Takes the process's lock only for a scope that is new. */
uint32_t fl_define(const struct fl_scope *scope);
/* The same, and quicker, for a scope of the API that has only a name. */
uint32_t fl_define_name(const char *name);
bool fl_is_named(uint32_t id, const char *name);
struct fl_scope fl_defined(uint32_t id);
/* Copies those that `page` lacks. The caller holds the lock. */
void fl_publish_scopes(struct fl_probe_page *page);

/* The length of `text` if cut to `most` bytes, and not within a UTF-8 character. */
size_t fl_cut_length(const char *text, size_t most);
#endif
