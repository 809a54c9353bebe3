/* What qualifies any view of a run, not only its verdict. */
#ifndef FL_CAVEATS_H
#define FL_CAVEATS_H
#include "recording/reader.h"

/* Inputs that were named together are taken for one job, which they need not be. The text is empty
 * if nothing suggests otherwise. */
struct fl_error fl_strangers_note(const struct fl_run_info *run);
#endif
