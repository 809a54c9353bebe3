#include "cli/each_run.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/new_file.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/common.h"
#include "cli/spelling.h"
#include "inputs/found_files.h"
#include "views/comparison/differences.h"
#include "views/comparison/fields.h"
#include "views/screen.h"

enum {
    LONGEST_LIST = 8192,
};

/* Operands that are read together. */
struct input {
    const char **operands;
    size_t count;
};

struct walk {
    const struct fl_arguments *arguments;
    const struct fl_run_visitor *visitor;
    const char *key; /* of the field, or NULL */
    struct input inputs[FL_MAX_GROUPS];
    size_t input_count, taken;
    bool several, has_field;
    struct fl_words fields; /* that the runs have */
};

void fl_say_unknown(const char *noun, const char *typed, const struct fl_words *known)
{
    struct fl_spelling spelling = { .typed = typed };
    struct fl_buffer list = { 0 }, lines = { 0 };
    const char **words = fl_words_sorted(known);
    for (const char **word = words; word && *word; word++) {
        fl_spelling_consider(&spelling, *word);
        if (list.len < LONGEST_LIST)
            fl_buffer_printf(&list, "%s%s", list.len ? ", " : "", *word);
    }
    if (spelling.nearest)
        fl_say("no run has the %s '%s'; did you mean '%s'? There are:", noun, typed,
               spelling.nearest);
    else
        fl_say("no run has the %s '%s'. There are%s", noun, typed, list.len ? ":" : " none.");
    fl_buffer_puts(&lines, "  ");
    fl_wrap(&lines, fl_buffer_text(&list), 2, fl_prose_width(STDERR_FILENO));
    if (list.len && !lines.failed)
        fl_write_all(STDERR_FILENO, lines.data, lines.len);
    fl_buffer_free(&list);
    fl_buffer_free(&lines);
    free((void *)words);
}

static bool out_of_memory(void)
{
    fl_say("out of memory");
    return false;
}

static bool can_reopen(const struct input *input)
{
    bool once =
        input->count && (strcmp(*input->operands, "-") == 0 || fl_is_stream(*input->operands));
    if (once)
        fl_say("'%s' can be read only once, and has several parts to compare: save it to a file",
               *input->operands);
    return !once;
}

/* The last part of a path, with the slashes after it. */
static const char *last_part(const char *path)
{
    size_t at = strlen(path);
    while (at && path[at - 1] == '/')
        at--;
    while (at && path[at - 1] != '/')
        at--;
    return path + at;
}

static void name_run(struct fl_buffer *name, const struct walk *walk, const struct input *input,
                     const struct fl_run_info *run, bool with_id)
{
    const char *path = input->count ? *input->operands : run->path, *shown = last_part(path);
    for (const struct input *other = walk->inputs; other < walk->inputs + walk->input_count;
         other++)
        if (other != input && strcmp(last_part(*other->operands), last_part(path)) == 0)
            shown = path;
    size_t len = strlen(shown);
    while (len > 1 && shown[len - 1] == '/')
        len--;
    if (!with_id || walk->input_count > 1)
        fl_buffer_append(name, shown, len);
    if (with_id)
        fl_buffer_printf(name, "%s%s", name->len ? " " : "", run->id);
}

static bool has_room(const struct walk *walk, size_t more)
{
    if (walk->taken + more > FL_MAX_GROUPS)
        fl_say("that is more than %d runs or parts of runs; choose some with --rank, --host or "
               "--filter, or give fewer",
               FL_MAX_GROUPS);
    return walk->taken + more <= FL_MAX_GROUPS;
}

/* Closes the reader. `value` is NULL where the run lacks the field. */
static bool hand_over(struct walk *walk, struct fl_one_run run, const char *value)
{
    struct fl_buffer group = { 0 };
    if (walk->key && value)
        fl_buffer_printf(&group, "%s=%s", walk->key, value);
    else if (walk->key)
        fl_buffer_printf(&group, "no %s", walk->key);
    run.group = group.data;
    bool going = run.reader && (!group.failed || out_of_memory()) && has_room(walk, 1) &&
                 walk->visitor->take(walk->visitor->context, &run);
    walk->taken++;
    fl_buffer_free(&group);
    if (run.reader)
        fl_reader_close(run.reader);
    return going;
}

static bool visit_parts(struct walk *walk, const struct input *input, const char *run_id,
                        const char *name, const struct fl_words *values)
{
    const char **sorted = fl_words_sorted(values);
    bool going =
        (sorted || out_of_memory()) && has_room(walk, values->all.count) && can_reopen(input);
    struct fl_progress progress = fl_progress_begin("comparing", (int64_t)values->all.count);
    for (const char **value = sorted; going && *value; value++) {
        struct fl_reader *part =
            fl_select_part(walk->arguments, fl_open_run(input->operands, input->count, run_id),
                           &(struct fl_filter){ walk->key, *value });
        going = hand_over(walk, (struct fl_one_run){ part, name, .is_part = true }, *value);
        fl_progress_advance(&progress, 1);
    }
    fl_progress_erase(&progress);
    free((void *)sorted);
    return going;
}

/* Closes the reader, which may be NULL after a failure. */
static bool visit_run(struct walk *walk, const struct input *input, struct fl_reader *reader,
                      bool with_id)
{
    if (!(reader = fl_select(walk->arguments, reader)))
        return false;
    const struct fl_run_info *run = fl_reader_info(reader);
    struct fl_buffer name = { 0 };
    struct fl_words values = { 0 };
    name_run(&name, walk, input, run, with_id);
    if (!with_id) /* the notes would say that the other runs are left out */
        fl_say_input_notes(reader);
    if (run->damage_count)
        fl_say("%s is damaged: %s", fl_buffer_text(&name), run->damage[0]);
    if (walk->key) {
        fl_field_values(&values, run, walk->key, walk->several);
        fl_field_names(&walk->fields, run);
        walk->has_field |= values.all.count > 0;
    }
    bool going;
    if (values.all.count > 1 || values.failed) {
        const char *id = run->runs_in_folder > 1 || fl_wanted_run(walk->arguments) ? run->id : NULL;
        going = visit_parts(walk, input, id, fl_buffer_text(&name), &values);
        fl_reader_close(reader);
    } else {
        going = hand_over(walk, (struct fl_one_run){ reader, .name = fl_buffer_text(&name) },
                          values.all.count ? fl_words_at(&values, 0) : NULL);
    }
    fl_words_free(&values);
    fl_buffer_free(&name);
    return going;
}

struct dated_run {
    const char *id;
    int64_t origin;
};

static int oldest_first(const void *left, const void *right)
{
    const struct dated_run *a = left, *b = right;
    return a->origin != b->origin ? (a->origin < b->origin ? -1 : 1) : strcmp(a->id, b->id);
}

/* The id of a recording's run is its date. Other tools' runs have to be opened. */
static bool date_runs(const struct input *input, const struct fl_input_info *info,
                      struct dated_run *runs)
{
    for (size_t i = 0; i < info->run_count; i++) {
        runs[i] = (struct dated_run){ info->run_ids[i], 0 };
        if (strcmp(info->format, "floodline") == 0)
            continue;
        struct fl_reader *reader = fl_open_run(input->operands, input->count, runs[i].id);
        if (!reader)
            return false;
        runs[i].origin = fl_reader_info(reader)->wall_origin;
        fl_reader_close(reader);
    }
    qsort(runs, info->run_count, sizeof *runs, oldest_first);
    return true;
}

/* Beside other inputs, and without a field, only the newest of its runs counts. */
static bool visit_input(struct walk *walk, const struct input *input)
{
    const char *wanted = fl_wanted_run(walk->arguments);
    struct fl_reader *newest = fl_open_run(input->operands, input->count, wanted);
    if (!newest)
        return false;
    const struct fl_provenance *from = &fl_reader_info(newest)->provenance;
    if (wanted || from->input_count != 1 || from->inputs->run_count < 2 ||
        (walk->input_count > 1 && !walk->key))
        return visit_run(walk, input, newest, false);
    struct dated_run runs[FL_MAX_GROUPS];
    size_t count = from->inputs->run_count;
    bool going = can_reopen(input) && has_room(walk, count) && date_runs(input, from->inputs, runs);
    walk->several = true;
    for (size_t i = 0; going && i < count; i++)
        going =
            visit_run(walk, input, fl_open_run(input->operands, input->count, runs[i].id), true);
    fl_reader_close(newest);
    return going;
}

/* gpufl writes each channel of a run to a file of its own: BASE.CHANNEL.N.log, or SESSION/CHANNEL.
 * N.log.gz. Returns the length of what they share, or 0 for any other operand. */
static size_t shared_by_channels(const char *path)
{
    static const char *const channels[] = { "device.", "kernel.", "scope.", "system.", "sass." };
    const char *name = last_part(path), *end = strstr(name, ".log");
    for (const char *at = name; end && at < end && !fl_is_folder(path); at += strcspn(at, ".") + 1)
        for (size_t i = 0; i < FL_COUNT(channels); i++)
            if (fl_starts_with(at, channels[i]))
                return (size_t)(at - path) + 1;
    return 0;
}

static bool are_channels(const char *a, const char *b)
{
    size_t shared = shared_by_channels(a);
    return shared && shared == shared_by_channels(b) && strncmp(a, b, shared - 1) == 0 &&
           strcmp(a, b) != 0;
}

static bool divide(struct walk *walk, const char **operands, size_t count)
{
    for (size_t first = 0, end; first < count; first = end) {
        end = first + 1;
        for (size_t i = end; i < count; i++) {
            const char *other = operands[i];
            if (!are_channels(operands[first], other))
                continue;
            memmove((void *)&operands[end + 1], (void *)&operands[end], (i - end) * sizeof other);
            operands[end++] = other;
        }
        if (walk->input_count == FL_MAX_GROUPS)
            return has_room(walk, FL_MAX_GROUPS + 1);
        walk->inputs[walk->input_count++] = (struct input){ operands + first, end - first };
    }
    walk->input_count += !count;
    walk->several = walk->input_count > 1;
    return true;
}

/* One folder or pattern may stand for several recordings. NULL if it does not. */
static const char **list_recordings(const char *operand, struct fl_found_files *found,
                                    size_t *count)
{
    struct fl_error error;
    if (strcmp(operand, "-") == 0 || fl_is_stream(operand) || fl_find_files(found, operand, &error))
        return NULL;
    const char **paths = (const char **)calloc(found->count + 1, sizeof *paths);
    size_t listed = 0;
    for (size_t i = 0; paths && i < found->count; i++)
        if (found->items[i].is_recording)
            paths[listed++] = found->items[i].path;
    if (listed > 1) {
        *count = listed;
        return paths;
    }
    free((void *)paths);
    return NULL;
}

bool fl_each_run(const struct fl_arguments *arguments, const struct fl_run_visitor *visitor)
{
    struct walk walk = { arguments, visitor,
                         .key = visitor->field ? fl_filter_key(visitor->field) : NULL };
    struct fl_found_files found = { 0 };
    size_t count = arguments->operand_count;
    const char **listed = count == 1 ? list_recordings(*arguments->operands, &found, &count) : NULL;
    bool going = divide(&walk, listed ? listed : (const char **)arguments->operands, count);
    for (size_t i = 0; going && i < walk.input_count; i++)
        going = visit_input(&walk, &walk.inputs[i]);
    if (going && walk.key && !walk.has_field) {
        fl_say_unknown("field", visitor->field, &walk.fields);
        going = false;
    }
    fl_words_free(&walk.fields);
    free((void *)listed);
    fl_found_files_free(&found);
    return going;
}
