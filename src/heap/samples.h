/* What the functions that we stand in for tell the sampler. Nothing here changes errno. */
#ifndef FL_HEAP_SAMPLES_H
#define FL_HEAP_SAMPLES_H
#include "heap/blocks.h"

/* Records it under the calling thread's stack, unless it has a site. `former` is the block that
 * it replaces, or NULL. */
void fl_record_sample(struct fl_block *sample, enum fl_heap_kind kind, struct fl_origin origin,
                      struct fl_block *former);
void fl_note_free(uint64_t address);
/* Before a realloc to this size. The block, if it was sampled, goes on counting until it is
 * replaced or given to fl_end_move. */
struct fl_block *fl_begin_move(uint64_t address, uint64_t size);
void fl_end_move(struct fl_block *block);

/* Before this range is unmapped or replaced. `first`, unless NULL, gets the first sample within it,
 * or a size of 0. `falls` is false if its memory is only to move. */
void fl_note_unmap(uint64_t address, uint64_t size, bool falls, struct fl_block *first);
/* Addresses that can't be written to yet. */
void fl_note_reservation(uint64_t address, uint64_t size);
/* Takes the first reserved part out of this range, and gives it back in the same two numbers. */
bool fl_take_reserved(uint64_t *address, uint64_t *size);
#endif
