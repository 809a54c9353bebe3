/* The page that `report` writes. */
#include "formats/format.h"
#include "views/html/page.h"

static int write_page(struct fl_export *export, struct fl_error *error)
{
    (void)error;
    const char *limit = fl_export_option(export->request, "max-size");
    const char *command = export->view->analysis.command;
    int64_t size = FL_PAGE_SIZE;
    if (limit)
        fl_parse_size(limit, &size);
    return fl_report(export->view, command ? command : "report", (size_t)size,
                     fl_export_file(export, "report", "open it in a browser"));
}

const struct fl_format fl_html_format = {
    .name = "html",
    .extension = ".html",
    .binary = true,
    .shows_view = true,
    .options = (const char *const[]){ "max-size", NULL },
    .write = write_page,
};
