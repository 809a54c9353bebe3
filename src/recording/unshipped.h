/* While a stream is spooled, a small file beside its copy says where, so that a reader can tell
 * what a kill has left behind. */
#ifndef FL_UNSHIPPED_H
#define FL_UNSHIPPED_H
#include "base/buffer.h"

struct fl_reader;
struct fl_run_plan;

/* `run` is the folder of the copy. 0 or -errno. */
int fl_unshipped_mark(int run, const char *stream, const char *host, const char *spool);
void fl_unshipped_clear(int run, const char *stream);

/* One sentence for all the streams that stopped before their last shipment, or nothing. */
void fl_unshipped_describe(const struct fl_reader *reader, const struct fl_run_plan *plan,
                           struct fl_buffer *sentence);
#endif
