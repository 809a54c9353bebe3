/* How long a host's or a GPU's memory will last. */
#ifndef FL_OUTLOOK_H
#define FL_OUTLOOK_H
#include "views/present/latest.h"

/* These set the party's limit and outlook, and may correct the rate of its memory. */
void fl_judge_host(const struct fl_present *present, const struct fl_latest *latest,
                   struct fl_party *host);
void fl_judge_gpu(const struct fl_present *present, const struct fl_latest *latest,
                  struct fl_party *gpu);
#endif
