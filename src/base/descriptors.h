/* Sheds descriptors, since a stray copy of a pipe keeps its other end from seeing EOF or SIGPIPE.
 * All that floodline opens is close-on-exec; anything else was inherited and is the job's. */
#ifndef FL_DESCRIPTORS_H
#define FL_DESCRIPTORS_H
#include <stdbool.h>
#include <stddef.h>

/* Fills whichever of 0, 1 and 2 are closed, so that no file of ours gets their numbers. A program
 * executed later finds them closed again. */
void fl_occupy_standard_descriptors(void);

bool fl_is_inherited(int fd);

/* Closes all inherited descriptors but stderr and `spared`; 0 and 1 become /dev/null. */
void fl_drop_inherited_descriptors(int spared);

/* Closes every descriptor that is not in `keep`; 0, 1 and 2 become /dev/null instead. */
void fl_keep_only_descriptors(const int *keep, size_t count);
#endif
