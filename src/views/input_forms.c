#include "views/input_forms.h"

#include <string.h>

#include "base/new_file.h"
#include "inputs/importer.h"
#include "views/verdict_forms.h"

enum {
    NAMES_SHOWN = 3,
    OPERANDS_REPEATED = 8,
};

static void list_hosts(const struct fl_facts *facts, struct fl_buffer *text)
{
    size_t count = 0;
    for (const struct fl_node *node = facts->nodes; node < facts->nodes + facts->node_count; node++)
        if (fl_is_first_on_host(facts, node) && count++ < NAMES_SHOWN)
            fl_buffer_printf(text, "%s%s", count > 1 ? ", " : text->len ? " on " : "", node->name);
    if (count > NAMES_SHOWN)
        fl_buffer_printf(text, " and %zu more", count - NAMES_SHOWN);
}

static void describe_input(const struct fl_input_info *input, struct fl_buffer *text)
{
    fl_buffer_printf(text, "%s: %s", input->title,
                     input->file_count ? fl_input_name(input->files[0]) : "");
    if (input->file_count > 1)
        fl_buffer_printf(text, " and %zu more file%s", input->file_count - 1,
                         input->file_count > 2 ? "s" : "");
}

void fl_input_lines(const struct fl_analysis *analysis, struct fl_buffer *out)
{
    const struct fl_run_info *run = analysis->facts.run;
    size_t count = run->provenance.input_count;
    struct fl_buffer text = { 0 };
    if (count <= 1)
        fl_buffer_puts(&text, run->id);
    const char *label = text.len ? "run" : "host";
    list_hosts(&analysis->facts, &text);
    if (run->runs_in_folder > 1)
        fl_buffer_printf(&text, ", one of %zu here (choose with --run)", run->runs_in_folder);
    if (text.len)
        fl_verdict_line(out, label, "%s", text.data);
    for (size_t i = 0; i < count && i < NAMES_SHOWN && (count > 1 || analysis->node->imported_from);
         i++) {
        const struct fl_input_info *input = &run->provenance.inputs[i];
        fl_buffer_clear(&text);
        describe_input(input, &text);
        if (count > 1 && input->run_count > 1 && input->run_id)
            fl_buffer_printf(&text, " (%s, one of %zu runs)", input->run_id, input->run_count);
        fl_verdict_line(out, i ? "" : "input", "%s", fl_buffer_text(&text));
    }
    if (count > NAMES_SHOWN)
        fl_verdict_line(out, "", "and %zu more; --json lists them all", count - NAMES_SHOWN);
    fl_buffer_free(&text);
}

/* A pipe has been emptied. */
static bool can_be_repeated(const struct fl_provenance *provenance)
{
    for (size_t i = 0; i < provenance->operand_count; i++)
        if (strcmp(provenance->operands[i], "-") == 0 || fl_is_stream(provenance->operands[i]))
            return false;
    return provenance->operand_count <= OPERANDS_REPEATED;
}

void fl_next_line(const struct fl_run_info *run, bool brief, struct fl_buffer *out)
{
    const struct fl_provenance *provenance = &run->provenance;
    struct fl_buffer words = { 0 };
    fl_text_for_shell(&words, run->path);
    for (size_t i = 1; i < provenance->operand_count; i++) {
        fl_buffer_byte(&words, ' ');
        fl_text_for_shell(&words, provenance->operands[i]);
    }
    if (!can_be_repeated(provenance)) {
        fl_buffer_clear(&words);
        fl_buffer_puts(&words, "INPUT...");
    }
    if (run->runs_in_folder > 1) {
        fl_buffer_puts(&words, " --run ");
        fl_text_for_shell(&words, run->id);
    }
    if (run->selected.options)
        fl_buffer_puts(&words, run->selected.options);
    fl_verdict_line(out, "next", "floodline %s %s", brief ? "analyze" : "report",
                    fl_buffer_text(&words));
    fl_buffer_free(&words);
}

static void write_texts(struct fl_json *json, const char *key, const char *const *texts,
                        size_t count, const char *except)
{
    fl_json_open(json, key, '[');
    for (size_t i = 0; i < count; i++)
        if (!except || strcmp(texts[i], except) != 0)
            fl_json_text(json, NULL, texts[i]);
    fl_json_close(json, ']');
}

const struct fl_input_info *fl_stormlog_input(const struct fl_run_info *run)
{
    for (size_t i = run->provenance.input_count; i--;) {
        const struct fl_input_info *input = &run->provenance.inputs[i];
        if (input->run_id && strcmp(input->format, "stormlog") == 0)
            return input;
    }
    return NULL;
}

const struct fl_input_info *fl_session_input(const struct fl_run_info *run)
{
    static const struct fl_input_info none;
    const struct fl_input_info *stormlog = fl_stormlog_input(run);
    return stormlog ? stormlog : run->provenance.input_count ? run->provenance.inputs : &none;
}

void fl_session_json(struct fl_json *json, const struct fl_input_info *input)
{
    bool listed = input->session_count;
    fl_json_open(json, "session", '{');
    fl_json_text(json, "selected_session_id", input->run_id);
    write_texts(json, "discovered_session_ids", listed ? input->session_ids : input->run_ids,
                listed ? input->session_count : input->run_count, NULL);
    fl_json_close(json, '}');
}

void fl_inputs_json(struct fl_json *json, const struct fl_run_info *run)
{
    fl_json_open(json, "inputs", '[');
    for (size_t i = 0; i < run->provenance.input_count; i++) {
        const struct fl_input_info *input = &run->provenance.inputs[i];
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "format", input->format);
        write_texts(json, "files", input->files, input->file_count, NULL);
        fl_json_text(json, "run", input->run_id);
        write_texts(json, "other_runs", input->run_ids, input->run_count, input->run_id);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    if (fl_stormlog_input(run))
        fl_session_json(json, fl_stormlog_input(run));
}
