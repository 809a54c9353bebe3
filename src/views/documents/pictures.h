/* The documents from which python/floodline/_pictures draws one run. Each function writes keys of
 * an object that is already open, and returns 0 or -ENOMEM. */
#ifndef FL_PICTURE_DOCUMENTS_H
#define FL_PICTURE_DOCUMENTS_H
#include "views/documents/documents.h"

enum {
    FL_PICTURE_STRETCHES = 1000
};

int fl_timeline_documents(struct fl_view *view, struct fl_json *json);
/* For floodline.viz: each quantity of each GPU and host, and every kernel. */
int fl_viewer_documents(struct fl_view *view, struct fl_json *json);
/* For a run with an analysis across ranks. */
int fl_rank_documents(struct fl_view *view, struct fl_json *json);
/* What is marked on a curve: `marks`, `output` and `stacks`. */
int fl_mark_documents(struct fl_view *view, struct fl_json *json);
#endif
