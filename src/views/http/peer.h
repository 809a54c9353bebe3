/* Who is at the other end of a loopback connection. */
#ifndef FL_HTTP_PEER_H
#define FL_HTTP_PEER_H
#include <stdbool.h>

/* Whether it is neither our user nor root, or has closed its socket and so has no owner to tell.
 * False where the kernel tells no owners at all. */
bool fl_peer_is_stranger(int connection);
#endif
