/* `memory-logger --read` and `--plot`. */
#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/common.h"
#include "cli/memory_logger.h"
#include "formats/format.h"
#include "formats/python_helper.h"
#include "views/screen.h"

#define USUAL_PAGE "floodline-memory.html"

enum {
    USUAL_COLUMNS = 80
};

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value;
}

/* By memory_logger's rules, so that `| less` is as wide as the terminal. */
static int64_t columns(void)
{
    for (int fd = STDERR_FILENO; fd >= STDIN_FILENO; fd--) {
        struct winsize size = { 0 };
        if (!ioctl(fd, TIOCGWINSZ, &size) && size.ws_col)
            return size.ws_col;
    }
    const char *text = getenv("COLUMNS");
    int64_t stated;
    return text && is_set("LINES") && fl_parse_integer(text, &stated) && stated > 0
               ? fl_min(stated, FL_WIDEST)
               : USUAL_COLUMNS;
}

/* False after saying why; close the facts even then. */
static bool open_facts(struct fl_facts *facts, const struct fl_arguments *arguments,
                       const char *path)
{
    struct fl_reader *reader = fl_open_operands(arguments, &path, 1);
    *facts = (struct fl_facts){ 0 };
    if (!reader)
        return false;
    const struct fl_provenance *provenance = &fl_reader_info(reader)->provenance;
    for (size_t i = 0; i < provenance->note_count; i++)
        if (!strstr(provenance->notes[i], FL_MOOSE_JOINT_PEAK)) /* which both views show */
            fl_say("%s", provenance->notes[i]);
    fl_say_selected(reader);
    if (fl_reader_info(reader)->damage_count)
        fl_say("%s is damaged: %s", path, fl_reader_info(reader)->damage[0]);
    int result = fl_facts_gather(facts, reader);
    if (result)
        fl_say("out of memory");
    return !result;
}

static void close_facts(struct fl_facts *facts)
{
    struct fl_reader *reader = facts->reader;
    fl_facts_free(facts);
    fl_reader_close(reader);
}

static int status_of(int result, const struct fl_error *error)
{
    if (!result || result == -EPIPE)
        return FL_EXIT_OK;
    fl_say("%s", error->text);
    return FL_EXIT_ERROR;
}

int fl_logger_read(const struct fl_arguments *arguments, const char *path,
                   struct fl_moose_look look)
{
    struct fl_facts facts;
    struct fl_error error;
    look.columns = columns();
    int status = open_facts(&facts, arguments, path)
                     ? status_of(fl_moose_chart(&facts, &look, STDOUT_FILENO, &error), &error)
                     : FL_EXIT_ERROR;
    close_facts(&facts);
    return status;
}

/* The base name, unless another has it too. */
static const char *name_of(const char *const *paths, size_t count, size_t index)
{
    const char *name = basename(paths[index]);
    for (size_t i = 0; i < count; i++)
        if (strcmp(paths[i], paths[index]) != 0 && strcmp(basename(paths[i]), name) == 0)
            return paths[index];
    return *name ? name : paths[index];
}

/* Returns once it is closed; or false, after saying why there is none. */
static bool show_window(const struct fl_moose_plotted *logs, size_t count,
                        const struct fl_moose_look *look)
{
    struct fl_error error = { "there is no display" };
    struct fl_python_helper helper;
    bool shown = false;
    if ((is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")) &&
        !fl_python_start(&helper, "floodline._pictures.window", "matplotlib",
                         (const char *const[]){ NULL }, &error)) {
        struct fl_buffer request = { 0 };
        fl_moose_plot_json(&request, logs, count, look);
        fl_python_send(&helper, request.data, request.len);
        fl_buffer_free(&request);
        shown = !fl_python_finish(&helper, &error);
    }
    if (!shown)
        fl_say("a page takes the window's place: %s", error.text);
    return shown;
}

static int write_page(const char *path, const struct fl_moose_plotted *logs, size_t count,
                      const struct fl_moose_look *look)
{
    struct fl_buffer page = { 0 };
    struct fl_error error;
    fl_moose_page(&page, logs, count, look);
    int result = fl_export_bytes(&fl_html_format, path, &page, "open it in a browser", &error);
    fl_buffer_free(&page);
    return status_of(result, &error);
}

int fl_logger_plot(const struct fl_arguments *arguments, const char *const *paths, size_t count,
                   const char *page, struct fl_moose_look look)
{
    struct fl_error error;
    if (page &&
        fl_export_check(&fl_html_format, &(struct fl_export_request){ .path = page }, &error))
        return fl_bad_usage(arguments->command, &error);
    const char *path = page ? page : USUAL_PAGE;
    struct fl_moose_plotted logs[FL_MAX_LISTED] = { 0 };
    int status = FL_EXIT_OK;
    for (size_t i = 0; i < count && !status; i++) {
        struct fl_facts facts;
        logs[i].name = name_of(paths, count, i);
        if (!open_facts(&facts, arguments, paths[i])) {
            status = FL_EXIT_ERROR;
        } else if (fl_export_spare_input(facts.run, path, &error) ||
                   fl_moose_plot(&logs[i], &facts, &look, count, &error)) {
            fl_say("%s: %s", paths[i], error.text);
            status = FL_EXIT_ERROR;
        }
        close_facts(&facts);
    }
    if (!status && (page || !show_window(logs, count, &look)))
        status = write_page(path, logs, count, &look);
    for (size_t i = 0; i < count; i++)
        fl_moose_plotted_free(&logs[i]);
    return status;
}
