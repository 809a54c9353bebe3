/* The web page: its markup, style and script, and the parts that it draws from. A page without
 * parts asks its server instead. */
#ifndef FL_PAGE_H
#define FL_PAGE_H
#include "views/documents/documents.h"

#define FL_PAGE_SIZE INT64_C(10000000)

struct fl_page {
    struct fl_buffer *out;
    char nonce[33]; /* only our own style and script bear it */
};

void fl_page_begin(struct fl_page *page, struct fl_buffer *out, const char *title);
/* Adds JSON under a name of letters, digits and punctuation other than quotes and ampersands. The
 * browser expands it when it is first needed. If it would take more than `room` bytes of the page,
 * nothing is added. Returns the bytes added. */
size_t fl_page_part(struct fl_page *page, const char *name, const struct fl_buffer *json,
                    size_t room);
/* Likewise, but it stays readable, and is there at once. */
size_t fl_page_plain_part(struct fl_page *page, const char *name, const struct fl_buffer *json);
void fl_page_end(struct fl_page *page);

/* Appends a whole page that needs no server, of at most about `size` bytes. 0 or -ENOMEM. */
int fl_report(struct fl_view *view, const char *title, size_t size, struct fl_buffer *out);
#endif
