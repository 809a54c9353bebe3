/* The thread that ships a spooled stream. Only fl_shipper_close waits for it, and all but
 * fl_shipper_open take NULL. */
#ifndef FL_SHIPPER_H
#define FL_SHIPPER_H
#include "recording/spool_folder.h"
#include "recording/writer.h"

struct fl_shipper;

/* Points the writer's options at the spool. NULL if none is wanted, or after a warning if there can
 * be none: the options are then unchanged. `shared` must last as long as the process. */
struct fl_shipper *fl_shipper_open(const struct fl_spool_options *spool,
                                   const struct fl_folder *shared,
                                   struct fl_writer_options *writer);
/* Warns if a shipment has stalled. After `ominous` news it ships at once, and often for a while. */
void fl_shipper_tend(struct fl_shipper *shipper, bool ominous);
/* Ships the rest and removes the spool, unless that fails or takes longer than `patience`. */
void fl_shipper_close(struct fl_shipper *shipper, int64_t patience);
#endif
