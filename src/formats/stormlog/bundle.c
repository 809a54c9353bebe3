#include "formats/stormlog/bundle.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "sources/host.h"
#include "views/input_forms.h"
#include "views/verdict_forms.h"

int fl_check_bundle_folder(const char *path, struct fl_error *error)
{
    char copy[PATH_MAX];
    const char *nearest = path;
    snprintf(copy, sizeof copy, "%s", path);
    struct stat status;
    for (char *rest = copy;
         lstat(nearest, &status) && errno == ENOENT && strcmp(nearest, ".") != 0;)
        nearest = rest = dirname(rest);
    int problem = stat(nearest, &status)         ? errno
                  : !S_ISDIR(status.st_mode)     ? ENOTDIR
                  : access(nearest, W_OK | X_OK) ? errno
                                                 : 0;
    return problem ? fl_fail(error, -problem, "cannot write a bundle in '%s': %s", path,
                             strerror(problem))
                   : 0;
}

void fl_bundle_open(struct fl_bundle *bundle, const char *parent)
{
    struct fl_buffer path = { 0 };
    /* The draft is made beside this, which never exists: the bundle is named last. */
    fl_buffer_printf(&path, "%s/.floodline-bundle", parent);
    if (!bundle->failure)
        bundle->failure = fl_make_folders(parent);
    if (!bundle->failure)
        bundle->failure = path.failed ? -ENOMEM : fl_new_folder_open(&bundle->folder, path.data);
    fl_buffer_free(&path);
}

struct fl_json *fl_bundle_json(struct fl_bundle *bundle, char bracket)
{
    bundle->json = (struct fl_json){ .out = &bundle->text };
    fl_json_open(&bundle->json, NULL, bracket);
    return &bundle->json;
}

void fl_bundle_list(struct fl_bundle *bundle, const char *name)
{
    fl_buffer_append(&bundle->names, name, strlen(name) + 1);
}

static int write_file(const struct fl_bundle *bundle, const char *name)
{
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", bundle->folder.draft.data, name);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0)
        return -errno;
    int result = fl_write_all(fd, bundle->text.data, bundle->text.len);
    return close(fd) && !result ? -errno : result;
}

void fl_bundle_save(struct fl_bundle *bundle, const char *name)
{
    if (bundle->json.depth && bundle->text.len)
        fl_json_close(&bundle->json, bundle->text.data[0] == '{' ? '}' : ']');
    if (strcmp(name, FL_MANIFEST_FILE) != 0)
        fl_bundle_list(bundle, name);
    if (!bundle->failure)
        bundle->failure =
            bundle->text.failed || bundle->names.failed ? -ENOMEM : write_file(bundle, name);
    bundle->size += (int64_t)bundle->text.len;
    fl_buffer_clear(&bundle->text);
}

int fl_bundle_publish(struct fl_bundle *bundle, const char *path)
{
    struct stat status;
    if (bundle->failure)
        return bundle->failure;
    if (lstat(path, &status) == 0)
        return -EEXIST;
    /* Another rank may still be first, and then its folder is not empty. */
    if (rename(bundle->folder.draft.data, path))
        return errno == ENOTEMPTY ? -EEXIST : -errno;
    return 0;
}

void fl_bundle_free(struct fl_bundle *bundle)
{
    fl_new_file_free(&bundle->folder);
    fl_buffer_free(&bundle->names);
    fl_buffer_free(&bundle->text);
}

void fl_bundle_add_verdict(struct fl_bundle *bundle, const struct fl_analysis *analysis)
{
    /* The last line points to the recording, which does not travel with the bundle. */
    struct fl_buffer line = { 0 };
    fl_next_line(analysis->facts.run, true, &line);
    fl_verdict_text(analysis, true, &bundle->text);
    if (!bundle->text.failed)
        bundle->text.len -= line.len;
    fl_bundle_save(bundle, FL_VERDICT_TEXT_FILE);
    fl_buffer_free(&line);
}

void fl_bundle_verdict_key(struct fl_json *json, const struct fl_analysis *analysis)
{
    struct fl_buffer line = { 0 };
    fl_headline(analysis, &line);
    fl_json_open(json, "verdict", '{');
    fl_json_text(json, "headline", fl_buffer_text(&line));
    fl_json_text(json, "status", fl_status_names[analysis->status]);
    fl_memory_json(json, analysis);
    fl_finding_list(json, analysis);
    fl_json_close(json, '}');
    fl_buffer_free(&line);
}

void fl_bundle_identity_keys(struct fl_json *json, const struct fl_stormlog_origin *origin)
{
    fl_json_text(json, "job_id", origin->job);
    fl_json_integer(json, "rank", origin->numbers.rank);
    fl_json_integer(json, "local_rank", origin->numbers.local_rank);
    fl_json_integer(json, "world_size", origin->numbers.world_size);
}

void fl_session_summary(struct fl_json *json, const char *key,
                        const struct fl_bundle_session *session, const char *status)
{
    fl_json_open(json, key, '{');
    fl_json_text(json, "session_id", session->origin.session);
    fl_json_text(json, "status", status);
    fl_json_integer(json, "started_at_ns", session->started);
    fl_json_integer(json, "ended_at_ns", session->ended);
    fl_json_text(json, "host", session->origin.host);
    fl_json_integer(json, "pid", session->origin.numbers.pid);
    fl_bundle_identity_keys(json, &session->origin);
    fl_json_text(json, "source", session->source);
    fl_json_close(json, '}');
}

void fl_bundle_session_keys(struct fl_json *json, const struct fl_bundle_session *session)
{
    const char *status = session->ended == FL_UNKNOWN ? "running" : "completed";
    fl_json_text(json, "session_id", session->origin.session);
    fl_json_text(json, "session_status", status);
    fl_session_summary(json, "session", session, status);
}

void fl_bundle_files_key(struct fl_bundle *bundle)
{
    const struct fl_buffer *names = &bundle->names;
    fl_json_open(&bundle->json, "files", '[');
    for (size_t at = 0; at < names->len; at += strlen(names->data + at) + 1)
        fl_json_text(&bundle->json, NULL, names->data + at);
    fl_json_text(&bundle->json, NULL, FL_MANIFEST_FILE);
    fl_json_close(&bundle->json, ']');
}

const char *fl_backend_of(const struct fl_gpu *gpu)
{
    if (!gpu)
        return "cpu";
    for (const struct fl_gpu_holder *holder = gpu->holders; holder; holder = holder->next)
        if (holder->allocator)
            return strcmp(fl_attrs_text(holder->allocator->attrs, "platform", ""), "rocm") ? "cuda"
                                                                                           : "rocm";
    bool amd = gpu->device && strcmp(fl_attrs_text(gpu->device->attrs, "vendor", ""), "amd") == 0;
    return amd ? "rocm" : "cuda";
}

static void write_gpu_keys(struct fl_json *json, const struct fl_facts *facts)
{
    const struct fl_gpu *gpu = facts->gpus.count ? facts->gpus.items : NULL;
    struct fl_attrs device = gpu && gpu->device ? gpu->device->attrs : (struct fl_attrs){ 0 };
    bool amd = strcmp(fl_backend_of(gpu), "rocm") == 0;
    const char *runtime = fl_attrs_text(device, "runtime", NULL);
    fl_json_flag(json, "cuda_available", gpu);
    fl_json_flag(json, "rocm_available", amd);
    fl_json_text(json, "rocm_version", amd ? runtime : NULL);
    fl_json_flag(json, "mps_available", false);
    fl_json_flag(json, "mps_built", false);
    if (!gpu)
        return;
    fl_json_integer(json, "cuda_device_count", (int64_t)facts->gpus.count);
    fl_json_text(json, "cuda_version", amd ? NULL : runtime);
    fl_json_text(json, "cudnn_version", NULL);
    fl_json_text(json, "driver_version", fl_attrs_text(device, "driver", NULL));
}

void fl_bundle_system_key(struct fl_json *json, const struct fl_facts *facts, const char *backend)
{
    struct utsname system = { 0 };
    struct fl_host host;
    struct fl_host_memory memory;
    bool torch = false;
    uname(&system);
    fl_host_open(&host);
    fl_host_read_memory(&host, &memory);
    fl_host_close(&host);
    for (size_t i = 0; i < facts->process_count; i++)
        torch |= fl_attrs_number(facts->processes[i].track->attrs, "torch") > 0;

    fl_json_open(json, "system", '{');
    fl_json_text(json, "platform", system.sysname);
    fl_json_text(json, "architecture", system.machine);
    fl_json_text(json, "kernel", system.release);
    fl_json_text(json, "floodline_version", FLOODLINE_VERSION);
    fl_json_text(json, "python_version", NULL);
    fl_json_flag(json, "torch_available", torch);
    write_gpu_keys(json, facts);
    fl_json_text(json, "detected_backend", backend);
    fl_json_integer(json, "cpu_count", sysconf(_SC_NPROCESSORS_ONLN));
    fl_json_integer(json, "cpu_count_logical", sysconf(_SC_NPROCESSORS_ONLN));
    fl_json_integer(json, "memory_total", memory.total);
    fl_json_integer(json, "memory_available", memory.available);
    if (memory.total > 0 && memory.available >= 0)
        fl_json_real(json, "memory_percent",
                     (int)(10 * fl_percent(memory.total - memory.available, memory.total)) / 10.0);
    fl_json_close(json, '}');
}

struct fl_label fl_utc_label(const char *format, int64_t time)
{
    struct fl_label label = { "" };
    struct tm parts;
    time_t seconds = time / FL_SECOND;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    if (gmtime_r(&seconds, &parts))
        strftime(label.text, sizeof label.text, format, &parts);
#pragma GCC diagnostic pop
    return label;
}
