/* The thread that ships a process's spooled streams. Only fl_shipper_close waits for it. Functions
 * that take a shipper take NULL too. */
#ifndef FL_SHIPPER_H
#define FL_SHIPPER_H
#include "recording/spool_folder.h"
#include "recording/writer.h"

struct fl_shipper;

/* For streams that come later. It gives no warnings, and the supervisor makes the last shipment.
 * NULL if no spool is wanted or there can be no thread. */
struct fl_shipper *fl_shipper_create(const struct fl_spool_options *spool,
                                     const struct fl_folder *shared);
/* From any thread. Returns the folder to write the stream in, which stays open, or -errno. */
int fl_shipper_add(struct fl_shipper *shipper, const char *stream, int64_t max_size);

/* For a recorder's own stream; it also ships what earlier runs left. Points the writer's options at
 * the spool, or warns that it cannot. `shared` must last as long as the process. */
struct fl_shipper *fl_shipper_open(const struct fl_spool_options *spool,
                                   const struct fl_folder *shared,
                                   struct fl_writer_options *writer);
/* Warns if a shipment has stalled. After `ominous` news it ships at once, and often for a while. */
void fl_shipper_tend(struct fl_shipper *shipper, bool ominous);
/* Ships the rest and removes the spool, unless that fails or takes longer than `patience`. */
void fl_shipper_close(struct fl_shipper *shipper, int64_t patience);
#endif
