/* The reading commands, run in this process. An input only chooses among them, so it can name no
 * file to write and nothing to run. */
#include <stdio.h>

#include "base/array.h"
#include "cli/common.h"
#include "fuzz.h"
#include "views/documents/documents.h"

static const char *const views[] = {
    "open",
    "api",
    "analyze @",
    "analyze @ --json",
    "analyze @ -o analysis.json",
    "show @ --output --width 100",
    "show @ --gpu",
    "top @ --once",
    "check @ --no-leaks --max-peak 1G",
    "compare @ @ --json",
    "report @ -o -",
    "pack @ -o -",
    "export @ --format csv -o tables/",
    "export @ --format json -o -",
    "export @ --format folded -o folded/",
    "export @ --format perfetto -o -",
    "export @ --format stormlog -o -",
    "export @ --format moose -o -",
    "memory-logger --read @ --stdout --pstack",
};

static const char *const selections[] = {
    "", "--from 1s --to 30s", "--last 2s", "--rank 0,2-3", "--host n0,node1", "--filter pid=7",
};

/* The linker puts this in place of fl_name_late, which would start this program as floodline. */
void skip_late_names(struct fl_reader *reader) __asm__("__wrap_fl_name_late");
void skip_late_names(struct fl_reader *reader)
{
    (void)reader;
}

static void answer_all(struct fl_reader *reader)
{
    struct fl_view view;
    struct fl_error error;
    bool opened = fl_view_open(&view, reader) == 0;
    for (size_t i = 0; opened && fl_documents[i]; i++) {
        struct fl_query query = fl_whole_query(&view);
        struct fl_buffer out = { 0 };
        query.points = 50;
        query.at = view.from + (view.to - view.from) / 2;
        fl_view_answer(&view, fl_documents[i], &query, &out, &error);
        fl_buffer_free(&out);
    }
    fl_view_close(&view);
}

static void run_command(const char *view, const char *path, const char *selection)
{
    char line[256], *words[32] = { 0 }, *rest = line;
    size_t count = 0;
    snprintf(line, sizeof line, "%s %s", view, selection);
    for (char *word; (word = strtok_r(rest, " ", &rest));)
        words[count++] = *word == '@' ? (char *)path : word;
    const struct fl_command *command = fl_command_find(words[0]);
    struct fl_arguments arguments;
    struct fl_error error;
    require(!fl_parse_arguments(command, words + 1, &arguments, &error) &&
            !fl_check_selection(&arguments, &error));
    command->function(&arguments);
}

void look_at(const char *path, size_t view, size_t selection)
{
    const char *line = views[view % FL_COUNT(views)];
    if (strchr(line, '@')) {
        run_command(line, path, selections[selection < FL_COUNT(selections) ? selection : 0]);
        return;
    }
    struct fl_reader *reader = fl_open_run(&path, 1, NULL);
    if (reader && strcmp(line, "api") == 0)
        answer_all(reader);
    fl_reader_close(reader);
}
