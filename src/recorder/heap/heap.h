/* Looks at one guest's heap page, and records what it finds. docs/probe.md explains how. Every
 * function but the first accepts NULL, which stands for a guest whose heap is not sampled. */
#ifndef FL_RECORDER_HEAP_H
#define FL_RECORDER_HEAP_H
#include "recorder/intake/guest.h"

struct fl_heap_watch;

/* Takes over the mapping, even when it returns NULL. */
struct fl_heap_watch *fl_heap_create(struct fl_guest *guest, const struct fl_mapping *page);
/* Takes a last look. */
void fl_heap_close(struct fl_heap_watch *heap);

/* Right after the process has been sampled. */
void fl_heap_look(struct fl_heap_watch *heap, int64_t now);
/* The process has called exec, and holds none of it any more. */
void fl_heap_empty(struct fl_heap_watch *heap, int64_t now);
/* As fl_heap_sites_growing_line. */
bool fl_heap_growing_line(struct fl_heap_watch *heap, struct fl_buffer *out);
/* Bytes of the page that the job has touched, or a little more. */
int64_t fl_heap_weight(const struct fl_heap_watch *heap);
#endif
