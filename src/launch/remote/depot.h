/* Writes the parcels that agents send into their streams' files, on a few threads. Nothing in a
 * parcel is trusted: the files' names, their heads and their sizes are the receiver's. */
#ifndef FL_DEPOT_H
#define FL_DEPOT_H
#include "recorder/shipper.h"
#include "recording/disk.h"
#include "recording/folder.h"
#include "recording/store.h"

#define FL_MAX_PARCEL (96 * FL_MIB)

struct fl_depot {
    const struct fl_folder *folder;
    struct fl_shipper *shipper; /* or NULL */
    int64_t max_size, shipped_every;
    int orders[2], receipts[2]; /* pipes of pointers to deliveries */
    _Atomic int64_t progress;
};

/* One stream. It belongs to the depot from fl_depot_order until fl_depot_collect returns it. */
struct fl_delivery {
    char stream[128];
    struct fl_buffer bytes; /* a parcel as it was sent; if empty, the order is to close the files */
    enum fl_parcel_kind kind;
    int result; /* -EBADMSG if the parcel made no sense */
    int64_t stored;
    uint64_t lost; /* events, as the agent last counted them */
    struct fl_disk *disk;
};

/* 0 or -errno. */
int fl_depot_open(struct fl_depot *depot, const struct fl_folder *folder,
                  const struct fl_spool_options *spool, int64_t max_size);
void fl_depot_order(struct fl_depot *depot, struct fl_delivery *delivery);
/* One that is done, or NULL. `receipts[0]` is readable while there are any. */
struct fl_delivery *fl_depot_collect(struct fl_depot *depot);
#endif
