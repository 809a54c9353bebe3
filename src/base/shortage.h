/* A process that only answers a question stops when memory is refused: whatever it left out to go
 * on could change the answer. One that records goes on, and says what it lost. */
#ifndef FL_SHORTAGE_H
#define FL_SHORTAGE_H
#include <stdint.h>

/* From now on a refusal prints `message`, removes drafts and exits with 1. */
void fl_stop_at_shortage(const char *message);
/* What to call before that, or NULL. */
void fl_tidy_at_shortage(void (*tidy)(void));

/* For one that goes on: what was worked out while this count rose may lack something. */
uint64_t fl_shortages(void);

/* The program's allocators call this when they fail (cli/allocators.c). */
void fl_note_shortage(void);
#endif
