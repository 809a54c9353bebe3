/* What went wrong in a cell, when nbconvert or papermill gives up on a notebook. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/crashes.h"
#include "base/text.h"
#include "base/traceback.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."
enum {
    SEARCHED_LINES = 1000
};

bool fl_is_notebook_kernel(const struct fl_process_facts *process)
{
    return !process->forked && strstr(process->command, " -m ipykernel");
}

/* IPython's traceback has "Cell In[2], line 4, in step(i)" and later "TypeError: text". */
struct printed {
    struct fl_buffer cell, function, error;
    uint32_t line;
};

static void take_line(void *context, const struct fl_line *line)
{
    struct printed *printed = context;
    const char *text = line->text + strspn(line->text, " "), *number = strstr(text, "], line ");
    if (fl_starts_with(text, "Cell In[") && number) {
        const char *cell = text + strlen("Cell "), *function = strstr(number, ", in ");
        function = function ? function + strlen(", in ") : "<module>";
        fl_buffer_clear(&printed->cell);
        fl_buffer_clear(&printed->function);
        fl_buffer_clear(&printed->error);
        fl_buffer_printf(&printed->cell, "%.*s", (int)(number + 1 - cell), cell);
        fl_buffer_printf(&printed->function, "%.*s", (int)strcspn(function, "("), function);
        printed->line = (uint32_t)strtoul(number + strlen("], line "), NULL, 10);
        return;
    }
    const char *after = line->text + strspn(line->text, NAME_LETTERS);
    if (printed->cell.len && !printed->error.len && after > line->text &&
        (!*after || *after == ':'))
        fl_buffer_puts(&printed->error, line->text);
}

static int adopt(struct fl_analysis *analysis, struct fl_crash *crash,
                 const struct printed *printed)
{
    struct fl_traceback traceback = {
        .calls = { { fl_analysis_keep(analysis, fl_buffer_text(&printed->function)),
                     fl_analysis_keep(analysis, fl_buffer_text(&printed->cell)), printed->line } },
        .call_count = 1,
    };
    char *type = fl_analysis_keep(analysis, fl_buffer_text(&printed->error));
    const struct fl_stack *stack = fl_stack_of_traceback(analysis, &traceback);
    if (!type || !stack || !traceback.calls->function || !traceback.calls->file)
        return -ENOMEM;
    char *colon = type + strcspn(type, ":");
    crash->message = colon + strspn(colon, ": ");
    *colon = '\0';
    crash->exception = type;
    crash->raised_as = crash->raised_with = "";
    crash->stack = stack;
    crash->stack_time = crash->time;
    return 0;
}

static int read_error(struct fl_analysis *analysis, struct fl_crash *crash)
{
    struct printed printed = { 0 };
    int result = fl_reader_scan(analysis->facts.reader,
                                &(struct fl_visitor){ .line = take_line,
                                                      .context = &printed,
                                                      .stream = crash->process->node->stream,
                                                      .last_lines = SEARCHED_LINES });
    if (!result && printed.error.len)
        result = adopt(analysis, crash, &printed);
    fl_buffer_free(&printed.cell);
    fl_buffer_free(&printed.function);
    fl_buffer_free(&printed.error);
    return result;
}

struct last_cell {
    const struct fl_facts *facts;
    const struct fl_process_facts *kernel;
    struct fl_buffer name;
    int64_t begin;
};

static void consider(struct last_cell *cell, const char *name, int64_t begin)
{
    if (!fl_starts_with(name, "In[") || begin < cell->begin)
        return;
    cell->begin = begin;
    fl_buffer_clear(&cell->name);
    fl_buffer_puts(&cell->name, name);
}

static void take_spans(void *context, const struct fl_spans *spans)
{
    struct last_cell *cell = context;
    if (fl_facts_process(cell->facts, spans->track) != cell->kernel)
        return;
    for (const struct fl_span *span = spans->items; span < spans->items + spans->count; span++)
        consider(cell, spans->scopes[span->scope].name, span->begin);
}

/* The runner interrupts a cell that timed out, so the kernel's last stack is of its clean-up. */
static int place_in_last_cell(struct fl_analysis *analysis, struct fl_crash *crash,
                              const struct fl_process_facts *kernel, bool timed_out)
{
    const struct fl_facts *facts = &analysis->facts;
    struct last_cell cell = { .facts = facts, .kernel = kernel, .begin = kernel->start };
    for (size_t i = 0; i < analysis->scopes.open_count; i++) {
        const struct fl_open_facts *open = &analysis->scopes.open[i];
        if (open->process == kernel)
            consider(&cell, open->track->open->scope.name, open->track->open->begin);
    }
    int result = fl_reader_scan(
        facts->reader, &(struct fl_visitor){
                           .spans = take_spans, .context = &cell, .stream = kernel->node->stream });
    const char *name = fl_analysis_keep(analysis, fl_buffer_text(&cell.name));
    fl_buffer_free(&cell.name);
    if (result || !name)
        return result ? result : -ENOMEM;
    crash->scope = *name ? name : crash->scope;
    struct fl_hot_spot longest = { 0 };
    struct fl_time_spent total;
    if (timed_out)
        result =
            fl_hottest_line(&longest, &total, facts, kernel, cell.begin, crash->time, FL_BY_TIME);
    if (!result && longest.stack && longest.place.is_users)
        crash->stack = longest.stack;
    return result;
}

int fl_look_into_cell(struct fl_analysis *analysis, struct fl_crash *crash)
{
    const struct fl_facts *facts = &analysis->facts;
    bool timed_out = strstr(crash->exception, "CellTimeoutError");
    if (!timed_out && !strstr(crash->exception, "CellExecutionError") &&
        !strstr(crash->exception, "PapermillExecutionError"))
        return 0;
    const struct fl_process_facts *kernel = NULL;
    for (size_t i = 0; i < facts->process_count; i++)
        if (fl_is_notebook_kernel(&facts->processes[i]) &&
            fl_parent_of(facts, &facts->processes[i]) == crash->process)
            kernel = &facts->processes[i];
    int result = kernel ? place_in_last_cell(analysis, crash, kernel, timed_out) : 0;
    return result || timed_out ? result : read_error(analysis, crash);
}
