/* The page that `report` writes. */
#include <errno.h>
#include <strings.h>

#include "formats/format.h"
#include "views/documents/run.h"
#include "views/html/page.h"

static int check(const struct fl_export_request *request, struct fl_error *error)
{
    const char *dot = strrchr(request->path, '.');
    if (dot && (!strcasecmp(dot, ".png") || !strcasecmp(dot, ".svg") || !strcasecmp(dot, ".pdf")))
        return fl_fail(error, -EINVAL, "a report is HTML; 'floodline plot' makes a %s", dot + 1);
    return 0;
}

static int write_page(struct fl_export *export, struct fl_error *error)
{
    (void)error;
    const char *limit = fl_export_option(export->request, "max-size");
    struct fl_buffer title = { 0 };
    int64_t size = FL_PAGE_SIZE;
    if (limit)
        fl_parse_size(limit, &size);
    fl_run_title(&export->view->analysis, &title);
    int result = fl_report(export->view, fl_buffer_text(&title), (size_t)size,
                           fl_export_file(export, "report", "open it in a browser"));
    fl_buffer_free(&title);
    return result;
}

const struct fl_format fl_html_format = {
    .name = "html",
    .extension = ".html",
    .binary = true,
    .shows_view = true,
    .options = (const char *const[]){ "max-size", NULL },
    .check = check,
    .write = write_page,
};
