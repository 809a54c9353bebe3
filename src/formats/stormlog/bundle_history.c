/* The files of `diagnose --native-history`. python/floodline/_history_files.py writes those that
 * take PyTorch's own code or the snapshot's Python objects. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "formats/format.h"
#include "formats/python_helper.h"
#include "formats/stormlog/bundle_diagnosis.h"
#include "inputs/inputs.h"
#include "views/html/page.h"

#define LARGEST_SNAPSHOT (64 * FL_MIB)

static const char *const helpers_files[] = {
    "cuda_tensor_attribution.json",      "cuda_allocation_attribution.json",
    "cuda_allocator_segments.txt",       "cuda_allocator_trace.txt",
    "cuda_allocator_state_history.html", "cuda_native_debug_metadata.json",
};

/* That of the process's last OOM says more than that of its exit. */
static bool find_snapshot(char path[PATH_MAX], const struct fl_facts *facts,
                          const struct fl_process_facts *process)
{
    static const char *const occasions[] = { "oom", "exit" };
    for (size_t i = 0; i < FL_COUNT(occasions) && process->node->name; i++) {
        snprintf(path, PATH_MAX, "%s/torch-%s-%" PRId64 "-%s.pickle", facts->run->path,
                 process->node->name, process->pid, occasions[i]);
        if (access(path, R_OK) == 0)
            return true;
    }
    return false;
}

static void add_page(struct fl_bundle *bundle, const char *snapshot)
{
    struct fl_inputs_request request = { &snapshot, 1, NULL, fl_importers };
    struct fl_reader *reader;
    struct fl_view view;
    struct fl_error error;
    if (fl_inputs_open(&request, &reader, &error)) {
        fl_say("warning: %s", error.text);
        return;
    }
    bundle->text.failed |= fl_view_open(&view, reader) ||
                           fl_report(&view, "GPU memory by line", FL_PAGE_SIZE, &bundle->text);
    fl_bundle_save(bundle, "cuda_allocator_state_history_annotated.html");
    fl_view_close(&view);
    fl_reader_close(reader);
}

static void add_helpers_files(struct fl_bundle *bundle, int64_t ordinal)
{
    char device[32], path[PATH_MAX];
    snprintf(device, sizeof device, "%" PRId64, fl_or(ordinal, 0));
    const char *arguments[] = { bundle->folder.draft.data, device, NULL };
    const char *module = "floodline._history_files";
    struct fl_python_helper helper;
    struct fl_error error;
    if ((fl_python_start(&helper, module, "torch", arguments, &error) &&
         fl_python_start(&helper, module, "pickle", arguments, &error)) ||
        fl_python_finish(&helper, &error))
        fl_say("warning: the snapshot was not summarised: %s", error.text);
    for (size_t i = 0; i < FL_COUNT(helpers_files); i++) {
        snprintf(path, sizeof path, "%s/%s", bundle->folder.draft.data, helpers_files[i]);
        if (access(path, F_OK) == 0)
            fl_bundle_list(bundle, helpers_files[i]);
    }
}

bool fl_add_native_history(struct fl_diagnosis *diagnosis, const struct fl_facts *facts)
{
    struct fl_bundle *bundle = &diagnosis->bundle;
    const struct fl_gpu_holder *holder = diagnosis->figures.holder;
    char path[PATH_MAX];
    if (!holder || !holder->allocator || !find_snapshot(path, facts, holder->process))
        return false;
    if (!bundle->failure)
        bundle->failure = fl_read_file(AT_FDCWD, path, &bundle->text, LARGEST_SNAPSHOT);
    fl_bundle_save(bundle, "cuda_allocator_snapshot.pickle");
    if (!bundle->failure)
        add_page(bundle, path);
    if (!bundle->failure)
        add_helpers_files(bundle, diagnosis->figures.ordinal);
    return true;
}
