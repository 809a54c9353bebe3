#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "cli/help.h"
#include "cli/options.h"

/* Appends text as one roff line, or as several paragraphs. */
static void put_line(struct fl_buffer *page, const char *text)
{
    fl_buffer_puts(page, "\\&"); /* a leading dot would start a request */
    for (; *text; text++) {
        if (*text == '\n')
            fl_buffer_puts(page, "\n.PP\n\\&");
        else if (*text == '-')
            fl_buffer_puts(page, "\\-");
        else if (*text == '\\')
            fl_buffer_puts(page, "\\e");
        else if (*text == '\'')
            fl_buffer_puts(page, "\\(aq");
        else if (*text == '"')
            fl_buffer_puts(page, "\\(dq");
        else
            fl_buffer_byte(page, *text);
    }
    fl_buffer_byte(page, '\n');
}

static void put_option(struct fl_buffer *page, const struct fl_option *option)
{
    fl_buffer_puts(page, ".TP\n\\fB");
    if (option->letter)
        fl_buffer_printf(page, "\\-%c, ", option->letter);
    struct fl_buffer text = { 0 };
    fl_buffer_printf(&text, "--%s", option->name);
    if (option->placeholder)
        fl_buffer_printf(&text, " %s", option->placeholder);
    put_line(page, fl_buffer_text(&text));
    page->failed |= text.failed;

    fl_buffer_clear(&text);
    fl_describe_option(option, &text);
    fl_buffer_puts(page, "\\fR");
    put_line(page, fl_buffer_text(&text));
    page->failed |= text.failed;
    fl_buffer_free(&text);
}

static void put_commands(struct fl_buffer *page)
{
    fl_buffer_puts(page, ".SH COMMANDS\n");
    for (const struct fl_command *const *command = fl_commands; *command; command++) {
        if ((*command)->unlisted)
            continue;
        fl_buffer_printf(page, ".TP\n.BR floodline\\-%s (1)\n", (*command)->name);
        put_line(page, (*command)->summary);
    }
}

static void put_page(struct fl_buffer *page, const struct fl_command *command)
{
    const char *name = command->name ? command->name : "", *dash = command->name ? "\\-" : "";
    fl_buffer_printf(page, ".TH floodline%s%s 1 \"\" \"floodline %s\"\n.nh\n.ad l\n", dash, name,
                     FLOODLINE_VERSION);
    fl_buffer_printf(page, ".SH NAME\nfloodline%s%s \\- ", dash, name);
    put_line(page, command->summary);
    fl_buffer_printf(page, ".SH SYNOPSIS\n.B floodline %s\n", name);
    put_line(page, command->usage);
    fl_buffer_puts(page, ".SH DESCRIPTION\n");
    put_line(page, command->description);
    if (command == &fl_program)
        put_commands(page);

    fl_buffer_puts(page, ".SH OPTIONS\n");
    for (const struct fl_option *const *option = command->options; *option; option++)
        if (!(*option)->unlisted)
            put_option(page, *option);
    put_option(page, &fl_help_option);

    fl_buffer_puts(page, ".SH EXAMPLES\n");
    for (const struct fl_example *example = command->examples; example->line; example++) {
        fl_buffer_puts(page, ".TP\n");
        put_line(page, example->purpose);
        fl_buffer_puts(page, ".B ");
        put_line(page, example->line);
    }
    if (command != &fl_program)
        fl_buffer_puts(page, ".SH SEE ALSO\n.BR floodline (1)\n");
}

static int write_file(const char *path, const struct fl_buffer *contents)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0)
        return -errno;
    int result = fl_write_all(fd, contents->data, contents->len);
    return close(fd) && !result ? -errno : result;
}

static int write_page(const char *folder, const struct fl_command *command)
{
    struct fl_buffer path = { 0 }, page = { 0 };
    if (command->name)
        fl_buffer_printf(&path, "%s/floodline-%s.1", folder, command->name);
    else
        fl_buffer_printf(&path, "%s/floodline.1", folder);
    put_page(&page, command);
    int result = path.failed || page.failed ? -ENOMEM : write_file(path.data, &page);
    if (result)
        fl_say("cannot write %s: %s", fl_buffer_text(&path), strerror(-result));
    fl_buffer_free(&path);
    fl_buffer_free(&page);
    return result;
}

static int manual(const struct fl_arguments *arguments)
{
    const char *folder = arguments->operands[0];
    if (mkdir(folder, 0755) && errno != EEXIST) {
        fl_say("cannot create %s: %s", folder, strerror(errno));
        return FL_EXIT_ERROR;
    }
    int result = write_page(folder, &fl_program);
    for (const struct fl_command *const *command = fl_commands; *command && !result; command++)
        if (!(*command)->unlisted)
            result = write_page(folder, *command);
    return result ? FL_EXIT_ERROR : FL_EXIT_OK;
}

const struct fl_command fl_manual_command = {
    .name = "manual",
    .summary = "Write the man pages",
    .usage = "DIR",
    .description = "Writes floodline.1, and floodline-COMMAND.1 for each command, into DIR.",
    .examples = { { "Write the pages into man1", "floodline manual man1" } },
    .operand = "folder",
    .least_operands = 1,
    .most_operands = 1,
    .unlisted = true,
    .function = manual,
};
