/* Decides which ring is drained when. Start with `{ 0 }`. */
#ifndef FL_ROTA_H
#define FL_ROTA_H
#include "recorder/intake/lane.h"

struct fl_rota {
    struct fl_lane **lanes;
    size_t count, capacity, turn;
};

/* False if there are too many. It must come before each fl_rota_add. */
bool fl_rota_make_room(struct fl_rota *rota);
void fl_rota_add(struct fl_rota *rota, struct fl_lane *lane);
/* Closes the lanes of guests that are done. */
void fl_rota_close_done(struct fl_rota *rota);

/* Gives the rings a turn each, for about a millisecond at most. Returns when they need another, or
 * INT64_MAX if the next tick will do. */
int64_t fl_rota_serve(struct fl_rota *rota, int64_t now, bool secrets_awaited);
#endif
