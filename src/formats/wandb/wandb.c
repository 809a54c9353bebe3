/* Gives python/floodline/_wandb a JSON list: what it needs beyond the verdict, and the verdict. */
#include "formats/wandb/wandb.h"

#include <errno.h>
#include <stdlib.h>

#include "analysis/heap.h"
#include "base/array.h"
#include "base/new_file.h"
#include "formats/python_helper.h"
#include "formats/wandb/timeline.h"
#include "views/verdict_forms.h"

enum {
    MOST_LINES = 200
};

static const char *const option_names[] = {
    "wandb",
    "wandb-project",
    "wandb-entity",
    "wandb-mode",
    "wandb-run-id",
    "wandb-name",
    "wandb-group",
    "wandb-job-type",
    "wandb-log-artifacts",
    "wandb-log-attribution",
    "wandb-timeout",
    NULL,
};

static int check(const struct fl_export_request *request, struct fl_error *error)
{
    const char *mode = fl_export_option(request, "wandb-mode");
    if (mode && strcmp(mode, "online") != 0 && strcmp(mode, "offline") != 0)
        return fl_fail(error, -EINVAL, "--wandb-mode takes online or offline, not '%s'", mode);
    return 0;
}

static void write_options(struct fl_json *json, const struct fl_export_request *request)
{
    int64_t timeout = FL_UNKNOWN;
    fl_json_open(json, "options", '{');
    for (const char *const *name = option_names; *name; name++)
        fl_json_text(json, *name, fl_export_option(request, *name));
    fl_json_close(json, '}');
    fl_parse_duration(fl_export_option(request, "wandb-timeout"), &timeout);
    fl_json_seconds(json, "timeout_s", timeout);
}

/* Other tools' files name no first process, but may have only one. */
static const struct fl_process_facts *process_of(const struct fl_facts *facts,
                                                 const struct fl_node *node)
{
    const struct fl_process_facts *only = NULL;
    if (!node || node->root)
        return node ? node->root : NULL;
    for (size_t i = 0; i < facts->process_count; i++) {
        if (facts->processes[i].node != node)
            continue;
        if (only)
            return NULL;
        only = &facts->processes[i];
    }
    return only;
}

static void write_subject(struct fl_json *json, const struct fl_analysis *analysis,
                          const struct fl_wandb_subject *subject)
{
    const struct fl_node *node = subject->node;
    const struct fl_gpu *gpu = subject->gpu;
    const struct fl_gpu_holder *holder = subject->holder;
    const struct fl_process_facts *process =
        holder ? holder->process : process_of(&analysis->facts, node);
    struct fl_buffer name = { 0 };
    if (holder) {
        fl_name_process(&name, &analysis->facts, process);
        fl_buffer_puts(&name, " on ");
    }
    if (gpu)
        fl_name_gpu(&name, &analysis->facts, gpu);
    else
        fl_buffer_printf(&name, "the job's memory on %s", node && node->name ? node->name : "?");
    fl_json_open(json, "subject", '{');
    fl_json_text(json, "name", fl_buffer_text(&name));
    fl_json_text(json, "host", node ? node->name : NULL);
    fl_json_text(json, "kind", holder ? "allocator" : gpu ? "device" : "job");
    fl_json_integer(json, "peak_bytes",
                    holder ? holder->peak_allocated
                    : gpu  ? gpu->peak_used
                           : analysis->host_peak);
    fl_json_integer(json, "total_bytes", gpu ? gpu->total : analysis->limit);
    const struct fl_track *tracks[] = { node ? node->job : NULL, process ? process->track : NULL,
                                        gpu ? gpu->device : NULL,
                                        holder ? holder->allocator : NULL };
    static const char *const keys[] = { "job", "process", "device", "allocator" };
    for (size_t i = 0; i < FL_COUNT(tracks); i++)
        fl_json_attrs(json, keys[i], tracks[i] ? tracks[i]->attrs : (struct fl_attrs){ 0 });
    fl_json_close(json, '}');
    fl_buffer_free(&name);
}

static int write_attribution(struct fl_json *json, const struct fl_facts *facts)
{
    struct fl_heap heap;
    struct fl_buffer place = { 0 };
    int result = fl_heap_on_devices(&heap, facts);
    fl_json_open(json, "attribution", '[');
    for (size_t i = 0; i < heap.line_count && i < MOST_LINES; i++) {
        fl_buffer_clear(&place);
        if (heap.lines[i].place.frame)
            fl_name_place(&place, &heap.lines[i].place);
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "name", place.len ? place.data : "(no stack)");
        fl_json_integer(json, "tensor_count", heap.lines[i].holding.blocks);
        fl_json_integer(json, "total_size_bytes", heap.lines[i].holding.bytes);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    fl_buffer_free(&place);
    fl_heap_free(&heap);
    return result;
}

static void write_inputs(struct fl_json *json, const struct fl_run_info *run)
{
    fl_json_text(json, "path", run->path);
    fl_json_open(json, "inputs", '[');
    for (size_t i = 0; i < run->provenance.input_count; i++) {
        const struct fl_input_info *input = &run->provenance.inputs[i];
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "format", input->format);
        fl_json_text(json, "run", input->run_id);
        fl_json_open(json, "files", '[');
        for (size_t file = 0; file < input->file_count; file++)
            fl_json_text(json, NULL, input->files[file]);
        fl_json_close(json, ']');
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

static void write_additions(struct fl_json *json, const struct fl_wandb_additions *additions)
{
    fl_buffer_printf(json->out, ",\"added_summary\":%s,\"added_alerts\":%s",
                     additions->summary ? additions->summary : "{}",
                     additions->alerts ? additions->alerts : "null");
    if (!additions->outputs)
        return;
    fl_json_open(json, "outputs", '[');
    for (const char *const *path = additions->outputs; *path; path++)
        fl_json_text(json, NULL, *path);
    fl_json_close(json, ']');
}

static int describe(struct fl_buffer *out, const struct fl_analysis *analysis,
                    const struct fl_export_request *request,
                    const struct fl_wandb_additions *additions)
{
    struct fl_wandb_subject subject = fl_wandb_choose_subject(analysis, additions->subject);
    struct fl_json json = { .out = out };
    fl_buffer_byte(out, '[');
    fl_json_open(&json, NULL, '{');
    write_options(&json, request);
    write_subject(&json, analysis, &subject);
    write_inputs(&json, analysis->facts.run);
    write_additions(&json, additions);
    int result = fl_wandb_timeline_json(&json, &analysis->facts, &subject);
    if (!result && fl_export_option(request, "wandb-log-attribution"))
        result = write_attribution(&json, &analysis->facts);
    fl_json_close(&json, '}');
    fl_buffer_byte(out, ',');
    fl_verdict_json(analysis, out);
    fl_buffer_byte(out, ']');
    return out->failed ? -ENOMEM : result;
}

static int run_helper(const struct fl_facts *facts, const struct fl_export_request *request,
                      const char *command, const struct fl_wandb_additions *additions,
                      const char *scratch, struct fl_error *error)
{
    const char *arguments[] = { command, request->path, scratch, NULL };
    struct fl_python_helper helper;
    int result = fl_python_start(&helper, "floodline._wandb", "wandb", arguments, error);
    if (result)
        return result;
    struct fl_analysis analysis;
    struct fl_buffer description = { 0 };
    result = fl_analyze(&analysis, facts->reader);
    if (!result)
        result = describe(&description, &analysis, request, additions);
    fl_analysis_free(&analysis);
    if (!result)
        fl_python_send(&helper, description.data, description.len);
    fl_buffer_free(&description);
    int sent = fl_python_finish(&helper, error);
    return result ? fl_fail(error, result, "out of memory") : sent;
}

int fl_wandb_find_library(struct fl_error *error)
{
    struct fl_python_helper helper;
    int result = fl_python_start(&helper, "floodline._wandb.report", "wandb",
                                 (const char *[]){ NULL }, error);
    return result ? result : fl_python_finish(&helper, error);
}

/* The SDK removes its temporary files only at an orderly exit, so it gets a TMPDIR of ours. */
int fl_wandb_send(const struct fl_facts *facts, const struct fl_export_request *request,
                  const char *command, const struct fl_wandb_additions *additions,
                  struct fl_error *error)
{
    struct fl_new_file scratch = { 0 };
    const char *parent = getenv("TMPDIR");
    if ((parent && *parent && !fl_scratch_folder_open(&scratch, parent)) ||
        !fl_scratch_folder_open(&scratch, "/tmp"))
        setenv("TMPDIR", scratch.draft.data, true);
    int result =
        run_helper(facts, request, command, additions, fl_buffer_text(&scratch.draft), error);
    fl_new_file_free(&scratch);
    return result;
}

static int write_wandb(struct fl_export *export, struct fl_error *error)
{
    return fl_wandb_send(export->facts, export->request, "export",
                         &(struct fl_wandb_additions){ 0 }, error);
}

const struct fl_format fl_wandb_format = {
    .name = "wandb",
    .options = option_names,
    .check = check,
    .write = write_wandb,
};
