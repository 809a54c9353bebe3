/* The page, the API and the metrics of one run. */
#ifndef FL_HTTP_SITE_H
#define FL_HTTP_SITE_H
#include "views/http/access.h"
#include "views/http/watch.h"

/* Serves until `stop` is readable or hung up; the process should then end. If it `ends_with_run`,
 * an open page is first given the time to fetch that end. 0 or -errno. */
int fl_serve_site(int listener, int stop, const struct fl_access *access, struct fl_watch *watch,
                  bool ends_with_run);
#endif
