#include "formats/stormlog/bundle_dump.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/secrets.h"

/* For the metadata and the manifest, which count the events and so are written after them. */
#define ROOM_FOR_THE_REST (128 * FL_KIB)

/* The OOM in Stormlog's terms. */
struct account {
    const struct fl_oom_dump *dump;
    struct fl_bundle bundle;
    char reason[64], context[96], module[128];
    const char *type, *backend;
    struct fl_stormlog_event event;   /* the last of the bundle */
    struct fl_bundle_session session; /* as the process that had the OOM would describe it */
    size_t end;                       /* of the ring's events up to then */
    int64_t event_count;
    bool of_one_rank;
};

static void name_exception(struct account *account)
{
    const struct fl_shortage *shortage = account->dump->shortage;
    const char *name = shortage->exception, *reason = NULL;
    bool on_gpu = shortage->kind == FL_SHORTAGE_GPU;
    if (shortage->kind == FL_SHORTAGE_KILL) {
        reason = "kernel_oom_kill";
        name = "kernel.SIGKILL";
    } else if (on_gpu && shortage->asker == FL_ASKER_PYTORCH) {
        reason = "torch.cuda.OutOfMemoryError";
        name = name && !strstr(name, "OutOfMemoryError") ? name : "torch.OutOfMemoryError";
    } else if (on_gpu && shortage->asker == FL_ASKER_TENSORFLOW) {
        reason = "tensorflow.ResourceExhaustedError";
        name = name ? name : reason;
    } else if (!name) {
        name = strstr(shortage->message, "bad_alloc") ? "std.bad_alloc" : "unknown.unknown";
    }
    const char *words = fl_words_of_refusal(shortage->message), *dot = strrchr(name, '.');
    words = words ? words : fl_words_of_refusal(name);
    snprintf(account->reason, sizeof account->reason, "%s%s", reason ? reason : "message_pattern:",
             reason  ? ""
             : words ? words
                     : "out of memory");
    snprintf(account->context, sizeof account->context, "OOM detected (%s)", account->reason);
    snprintf(account->module, sizeof account->module, "%.*s", dot ? (int)(dot - name) : INT_MAX,
             dot ? name : "builtins");
    account->type = dot ? dot + 1 : name;
}

static bool has_rank(const struct fl_event_ring *ring, int64_t rank, int64_t world_size)
{
    for (size_t i = ring->count; i-- > ring->first;)
        if (ring->items[i].numbers.rank == rank && ring->items[i].numbers.world_size == world_size)
            return true;
    return false;
}

static bool belongs(const struct account *account, const struct fl_ring_event *event)
{
    const struct fl_stormlog_numbers *own = &account->event.origin.numbers;
    return !account->of_one_rank ||
           (event->numbers.rank == own->rank && event->numbers.world_size == own->world_size);
}

/* The latest event about the memory that ran out; or NULL. */
static const struct fl_ring_event *last_reading(const struct account *account)
{
    const struct fl_event_ring *ring = account->dump->ring;
    for (size_t i = account->end; i-- > ring->first;)
        if (ring->items[i].numbers.device == account->event.origin.numbers.device &&
            belongs(account, &ring->items[i]))
            return &ring->items[i];
    return NULL;
}

static void make_last_event(struct account *account)
{
    const struct fl_oom_dump *dump = account->dump;
    const struct fl_facts *facts = &dump->analysis->facts;
    const struct fl_process_facts *process = dump->shortage->process;
    struct fl_stormlog_event *event = &account->event;
    struct fl_stormlog_numbers *numbers = &event->origin.numbers;
    bool on_gpu = dump->shortage->kind == FL_SHORTAGE_GPU;
    *event = (struct fl_stormlog_event){
        .origin = dump->session->origin,
        .time = fl_or(facts->run->wall_origin, 0) + dump->shortage->time,
        .type = "error",
        .context = account->context,
    };
    account->backend = !on_gpu             ? "cpu"
                       : facts->gpus.count ? fl_backend_of(facts->gpus.items)
                                           : "cuda";
    event->origin.collector = account->backend;
    numbers->device = on_gpu ? fl_or(dump->shortage->ordinal, 0) : FL_STORMLOG_CPU;
    numbers->pid = fl_max(process ? process->pid : numbers->pid, 0);
    int64_t size = process ? fl_attrs_number(process->track->attrs, "world_size") : 0;
    /* A tracker that was given a rank keeps it. One around a launcher has all the ranks. */
    if (numbers->world_size == 1 && size > 1 && has_rank(dump->ring, process->rank, size)) {
        int64_t local = fl_attrs_number(process->track->attrs, "local_rank");
        numbers->world_size = size;
        numbers->rank = process->rank;
        numbers->local_rank = local >= 0 && local < size ? local : process->rank;
        account->of_one_rank = true;
    }
    account->session = *dump->session;
    account->session.origin = event->origin;
    account->end = dump->ring->count;
    while (account->end > dump->ring->first &&
           dump->ring->items[account->end - 1].time > event->time)
        account->end--;

    const struct fl_ring_event *reading = last_reading(account);
    int64_t *counters = event->counters;
    if (reading) {
        /* The series is not only the victim's, unless that led it. */
        if (dump->shortage->kind == FL_SHORTAGE_KILL)
            account->session.origin.numbers.pid = reading->numbers.pid;
        memcpy(counters, reading->counters, sizeof event->counters);
        counters[FL_TELEMETRY_CHANGE] = 0;
        return;
    }
    int64_t held = process && !on_gpu ? fl_max(process->last_rss, 0) : 0;
    counters[FL_TELEMETRY_ALLOCATED] = counters[FL_TELEMETRY_RESERVED] = held;
    counters[FL_TELEMETRY_USED] = held;
    counters[FL_TELEMETRY_ACTIVE] = counters[FL_TELEMETRY_INACTIVE] = FL_UNKNOWN;
    counters[FL_TELEMETRY_FREE] = FL_UNKNOWN;
    counters[FL_TELEMETRY_TOTAL] = dump->shortage->total > 0 ? dump->shortage->total : FL_UNKNOWN;
}

/* With what a tracker's own events say of a kill, so that the bundle has the same verdict. */
static void put_last_event(struct fl_buffer *out, const struct account *account)
{
    const struct fl_analysis *analysis = account->dump->analysis;
    const struct fl_shortage *shortage = account->dump->shortage;
    struct fl_buffer metadata = { 0 };
    struct fl_json json = { .out = &metadata, .compact = true };
    fl_json_open(&json, NULL, '{');
    fl_json_text(&json, "oom_reason", account->reason);
    if (shortage->proven && shortage->process) {
        fl_json_flag(&json, FL_STORMLOG_KILLED, true);
        fl_json_integer(&json, FL_STORMLOG_VICTIM, shortage->process->pid);
        fl_json_integer(&json, "limit_bytes", analysis->limit);
        fl_json_text(&json, "limit_source", analysis->limit_source);
        if (shortage->process == shortage->process->node->root) {
            fl_json_flag(&json, FL_STORMLOG_ROOT, true);
            fl_json_integer(&json, "signal", SIGKILL);
        }
    }
    fl_json_close(&json, '}');
    fl_put_legacy_event(out, &account->event, fl_buffer_text(&metadata));
    out->failed |= metadata.failed;
    fl_buffer_free(&metadata);
}

static void write_events(struct account *account)
{
    const struct fl_oom_settings *settings = account->dump->settings;
    const struct fl_event_ring *ring = account->dump->ring;
    struct fl_buffer *out = &account->bundle.text;
    size_t end = account->end;
    /* The tracker's own word of this OOM gives way to the fuller one. */
    if (end > ring->first && ring->items[end - 1].is_error &&
        ring->items[end - 1].time == account->event.time)
        end--;
    int64_t room = settings->most_bytes ? settings->most_bytes : INT64_MAX;
    room -= account->bundle.size + ROOM_FOR_THE_REST;
    size_t first = end;
    account->event_count = 1;
    for (; first > ring->first && account->event_count < settings->events; first--) {
        if (!belongs(account, &ring->items[first - 1]))
            continue;
        if ((room -= (int64_t)strlen(ring->items[first - 1].text) + 2) < 0)
            break;
        account->event_count++;
    }
    fl_buffer_puts(out, "[\n");
    for (size_t i = first; i < end; i++)
        if (belongs(account, &ring->items[i]))
            fl_buffer_printf(out, "%s,\n", ring->items[i].text);
    put_last_event(out, account);
    fl_buffer_puts(out, "\n]\n");
    fl_bundle_save(&account->bundle, "events.json");
}

static void write_environment(struct account *account)
{
    char folder[PATH_MAX];
    struct fl_secrets secrets = { 0 };
    struct fl_buffer masked = { 0 };
    for (char **entry = environ; *entry; entry++)
        fl_secrets_learn_variable(&secrets, *entry);
    if (getcwd(folder, sizeof folder))
        fl_secrets_mask(&secrets, folder, strlen(folder), &masked);
    struct fl_json *json = fl_bundle_json(&account->bundle, '{');
    fl_json_integer(json, "pid", account->event.origin.numbers.pid);
    fl_json_text(json, "cwd", masked.data);
    fl_bundle_system_key(json, &account->dump->analysis->facts, account->backend);
    fl_bundle_save(&account->bundle, "environment.json");
    fl_buffer_free(&masked);
    fl_secrets_free(&secrets);
}

static void write_statistics(struct fl_json *json, const struct account *account)
{
    const struct fl_oom_dump *dump = account->dump;
    const struct fl_stormlog_event *event = &account->event;
    const struct fl_gpus *gpus = &dump->analysis->facts.gpus;
    bool on_gpu = dump->shortage->kind == FL_SHORTAGE_GPU;
    int64_t peak = on_gpu ? FL_UNKNOWN : dump->analysis->host_peak;
    for (size_t i = 0; on_gpu && i < gpus->holder_count; i++)
        if (gpus->holders[i].process == dump->shortage->process)
            peak = fl_max(peak, fl_or(gpus->holders[i].peak_allocated, gpus->holders[i].peak_used));
    fl_json_open(json, "tracker_stats", '{');
    fl_json_integer(json, "peak_memory", fl_max(peak, event->counters[FL_TELEMETRY_ALLOCATED]));
    fl_json_integer(json, "current_memory_allocated", event->counters[FL_TELEMETRY_ALLOCATED]);
    fl_json_integer(json, "current_memory_reserved", event->counters[FL_TELEMETRY_RESERVED]);
    fl_json_seconds(json, "tracking_start_time", dump->session->started);
    fl_json_seconds(json, "tracking_duration_seconds", event->time - dump->session->started);
    fl_json_text(json, "backend", account->backend);
    fl_json_close(json, '}');
    fl_json_integer(json, "total_memory_bytes",
                    on_gpu ? event->counters[FL_TELEMETRY_TOTAL] : dump->analysis->limit);
}

static void write_metadata(struct account *account)
{
    static const char *const sample_keys[FL_TELEMETRY_COUNTERS] = {
        [FL_TELEMETRY_ALLOCATED] = "sample_allocated_bytes",
        [FL_TELEMETRY_RESERVED] = "sample_reserved_bytes",
        [FL_TELEMETRY_USED] = "sample_used_bytes",
        [FL_TELEMETRY_FREE] = "sample_free_bytes",
        [FL_TELEMETRY_TOTAL] = "sample_total_bytes",
    };
    const struct fl_stormlog_origin *origin = &account->event.origin;
    struct fl_json *json = fl_bundle_json(&account->bundle, '{');
    fl_json_text(json, "reason", account->reason);
    fl_json_text(json, "exception_type", account->type);
    fl_json_text(json, "exception_module", account->module);
    fl_json_text(json, "exception_message", account->dump->shortage->message);
    fl_json_text(json, "context", account->dump->shortage->scope);
    fl_json_text(json, "backend", account->backend);
    fl_json_integer(json, "captured_event_count", account->event_count);
    fl_bundle_session_keys(json, &account->session);
    fl_json_open(json, "custom_metadata", '{');
    write_statistics(json, account);
    fl_json_real(json, "sampling_interval_s", (double)origin->numbers.interval_ms / 1000);
    fl_json_text(json, "session_id", origin->session);
    fl_bundle_identity_keys(json, origin);
    for (size_t i = 0; i < FL_TELEMETRY_COUNTERS; i++)
        if (sample_keys[i])
            fl_json_integer(json, sample_keys[i], account->event.counters[i]);
    fl_json_integer(json, "sample_device_id", origin->numbers.device);
    fl_json_close(json, '}');
    fl_bundle_verdict_key(json, account->dump->analysis);
    fl_bundle_save(&account->bundle, "metadata.json");
}

static void write_manifest(struct account *account, const char *path)
{
    struct fl_json *json = fl_bundle_json(&account->bundle, '{');
    fl_json_integer(json, "schema_version", 2);
    fl_json_text(json, "bundle_name", strrchr(path, '/') + 1);
    fl_json_text(json, "created_at_utc",
                 fl_utc_label("%Y-%m-%dT%H:%M:%SZ", account->event.time).text);
    fl_json_text(json, "reason", account->reason);
    fl_json_text(json, "backend", account->backend);
    fl_json_integer(json, "event_count", account->event_count);
    fl_bundle_session_keys(json, &account->session);
    fl_bundle_files_key(&account->bundle);
    fl_bundle_save(&account->bundle, FL_MANIFEST_FILE);
}

static void draft(struct account *account)
{
    name_exception(account);
    make_last_event(account);
    fl_bundle_open(&account->bundle, account->dump->settings->folder);
    fl_bundle_add_verdict(&account->bundle, account->dump->analysis);
    write_environment(account);
    write_events(account);
    write_metadata(account);
}

int fl_write_oom_bundle(const struct fl_oom_dump *dump, int64_t *sequence, struct fl_buffer *path)
{
    struct account account = { .dump = dump };
    draft(&account);
    int result;
    do {
        fl_buffer_clear(path);
        fl_buffer_printf(path, "%s/oom_dump_%s_%" PRId64 "_%s_%" PRId64, dump->settings->folder,
                         fl_utc_label("%Y%m%dT%H%M%SZ", account.event.time).text,
                         account.event.origin.numbers.pid, account.backend, ++*sequence);
        if (!path->failed)
            write_manifest(&account, path->data);
        result = path->failed ? -ENOMEM : fl_bundle_publish(&account.bundle, path->data);
    } while (result == -EEXIST && !account.bundle.failure);
    fl_bundle_free(&account.bundle);
    return result;
}

void fl_update_oom_bundle(const struct fl_oom_dump *dump, const char *path)
{
    struct stat before;
    if (stat(path, &before))
        return;
    struct account account = { .dump = dump };
    struct fl_bundle *bundle = &account.bundle;
    draft(&account);
    write_manifest(&account, path);
    fl_bundle_list(bundle, FL_MANIFEST_FILE);
    for (size_t at = 0; !bundle->failure && at < bundle->names.len;
         at += strlen(bundle->names.data + at) + 1) {
        char from[PATH_MAX], to[PATH_MAX];
        snprintf(from, sizeof from, "%s/%s", bundle->folder.draft.data, bundle->names.data + at);
        snprintf(to, sizeof to, "%s/%s", path, bundle->names.data + at);
        bundle->failure = rename(from, to) ? -errno : 0;
    }
    /* It keeps its place in the order of retention. */
    utimensat(AT_FDCWD, path, (struct timespec[]){ before.st_atim, before.st_mtim }, 0);
    fl_bundle_free(bundle);
}
