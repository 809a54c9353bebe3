/* Brings a stream's copy in another folder up to date, so that a reader there finds it whole at
 * every moment. Everything here may block. */
#ifndef FL_SHIPPING_H
#define FL_SHIPPING_H
#include <stdint.h>

enum fl_shipment {
    FL_SHIP_FOLDED, /* all but the tail's few seconds, which are not compressed */
    FL_SHIP_ALL,
    FL_SHIP_LAST, /* the writer is gone; the copy is synced */
};

/* Start with the first three members. Nothing else needs to outlast a process that was shipping. */
struct fl_shipping {
    int from, to; /* runs' folders; borrowed */
    const char *stream;
    uint32_t closed;   /* the copy has the segments up to this one for good */
    uint32_t archived; /* and this archive, and nothing older */
};

/* 0 or -errno. What failed is tried again by the next call. */
int fl_ship(struct fl_shipping *shipping, enum fl_shipment shipment);
#endif
