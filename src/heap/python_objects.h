/* Python's small objects, which it takes from arenas of its own and not from malloc.
 * docs/internals.md explains how they are sampled. */
#ifndef FL_HEAP_PYTHON_OBJECTS_H
#define FL_HEAP_PYTHON_OBJECTS_H
#include <stdbool.h>

/* python_arenas.c decides when objects are worth sampling. */
/* Once Python is found. */
void fl_watch_arenas(void);
/* Python forgets its hooks when it is initialised a second time. */
void fl_keep_watching_arenas(void);
void fl_after_object_sampled(void);
void fl_after_object_freed(void);

/* Calls of these two must not overlap, and come from within one of Python's allocators. */
/* python_objects.c. False if that can't be done now, as another's hook is in the way. */
bool fl_sample_objects(bool on);
/* python_free_lists.c */
void fl_bypass_free_lists(bool on);
#endif
