/* Joins the tracks that are about one GPU. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "analysis/facts.h"
#include "base/array.h"

enum {
    SHORT_UUID = 12,
    PCI_LENGTH = 12, /* "0000:03:00.0"; NVML spells the domain longer */
};

static const char *uuid_of(const struct fl_track *track)
{
    const char *uuid = fl_attrs_text(track->attrs, "uuid", "");
    return *uuid ? uuid : NULL;
}

static size_t prefix_length(const char *uuid)
{
    return strncmp(uuid, "GPU-", 4) == 0 || strncmp(uuid, "MIG-", 4) == 0 ? 4 : 0;
}

bool fl_uuid_begins(const char *a, const char *b, size_t length)
{
    size_t skipped = prefix_length(b);
    return length > skipped &&
           strncasecmp(a + prefix_length(a), b + skipped, length - skipped) == 0;
}

static struct fl_gpu *find(struct fl_gpus *gpus, const struct fl_node *node, const char *uuid)
{
    for (struct fl_gpu *gpu = fl_first_gpu_on_host(gpus, node); uuid && gpu;
         gpu = gpu->next_on_host)
        if (gpu->uuid && fl_uuid_begins(gpu->uuid, uuid, strlen(uuid) + 1))
            return gpu;
    return NULL;
}

static const char *pci_of(const struct fl_track *track)
{
    const char *pci = fl_attrs_text(track->attrs, "pci", "");
    return strlen(pci) >= PCI_LENGTH ? pci + strlen(pci) - PCI_LENGTH : NULL;
}

/* For a card that has no uuid. */
static struct fl_gpu *find_by_pci(struct fl_gpus *gpus, const struct fl_node *node, const char *pci)
{
    for (struct fl_gpu *gpu = fl_first_gpu_on_host(gpus, node); pci && gpu;
         gpu = gpu->next_on_host) {
        const char *own = gpu->device && !gpu->parent ? pci_of(gpu->device) : NULL;
        if (own && strcasecmp(own, pci) == 0)
            return gpu;
    }
    return NULL;
}

static struct fl_gpu *add(struct fl_gpus *gpus, const struct fl_node *node,
                          const struct fl_track *track)
{
    struct fl_gpu *gpu = &gpus->items[gpus->count++];
    *gpu = (struct fl_gpu){ .node = node, .uuid = uuid_of(track) };
    gpu->index = gpu->total = gpu->taken = gpu->left = gpu->rose = gpu->fell = FL_UNKNOWN;
    gpu->peak_used = gpu->peak_job = gpu->peak_others = gpu->peak_unattributed = FL_UNKNOWN;
    gpu->peak_processes = gpu->peak_busy = gpu->peak_temperature = gpu->peak_power = FL_UNKNOWN;
    gpu->power_limit = gpu->peak_clock = gpu->peak_memory_clock = gpu->last_time = FL_UNKNOWN;
    gpu->first_unowned = gpu->last_unowned = FL_UNKNOWN;
    struct fl_gpu **link = &gpus->by_host[node->stream->host];
    while (*link)
        link = &(*link)->next_on_host;
    return *link = gpu;
}

static void describe(struct fl_gpu *gpu, const struct fl_track *track)
{
    gpu->name = gpu->name ? gpu->name : fl_attrs_text(track->attrs, "name", NULL);
    if (gpu->total == FL_UNKNOWN && fl_attrs_number(track->attrs, "total") > 0)
        gpu->total = fl_attrs_number(track->attrs, "total");
}

static void join_device(struct fl_gpus *gpus, const struct fl_facts *facts,
                        const struct fl_track *track)
{
    const struct fl_node *node = &facts->nodes[track->stream];
    struct fl_gpu *gpu = find(gpus, node, uuid_of(track));
    gpu = gpu ? gpu : add(gpus, node, track);
    gpus->slots[track->index].gpu = gpu;
    gpu->recorders++;
    describe(gpu, track);
    if (gpu->device && node->stream->last_time <= gpu->node->stream->last_time)
        return;
    gpu->node = node;
    gpu->device = track;
    gpu->index = fl_attrs_number(track->attrs, "index");
    gpu->unified = fl_attrs_number(track->attrs, "unified") == 1;
    const struct fl_track *above = fl_reader_track(facts->reader, track, track->parent);
    struct fl_gpu *parent = above ? gpus->slots[above->index].gpu : NULL;
    if (parent && parent != gpu && !parent->parent && !gpu->partitioned) {
        gpu->parent = parent;
        parent->partitioned = true;
    }
}

/* Tracks come as their GPUs first answered. A host's track is older than an instance's parent. */
static int in_drivers_order(const void *left, const void *right)
{
    const struct fl_track *a = *(const struct fl_track *const *)left;
    const struct fl_track *b = *(const struct fl_track *const *)right;
    const int64_t keys[][2] = {
        { (int64_t)a->stream, (int64_t)b->stream },
        { a->parent, b->parent },
        { fl_attrs_number(a->attrs, "index"), fl_attrs_number(b->attrs, "index") },
        { a->id, b->id },
    };
    for (size_t i = 0; i < FL_COUNT(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

static int join_devices(struct fl_gpus *gpus, const struct fl_facts *facts, size_t most)
{
    const struct fl_track **devices = (const struct fl_track **)calloc(most, sizeof(void *));
    if (!devices)
        return -ENOMEM;
    size_t count = 0;
    for (size_t i = 0; i < facts->run->track_count; i++)
        if (fl_track_is(facts->run->tracks[i], "device"))
            devices[count++] = facts->run->tracks[i];
    qsort((void *)devices, count, sizeof(void *), in_drivers_order);
    for (size_t i = 0; i < count; i++)
        join_device(gpus, facts, devices[i]);
    free((void *)devices);
    return 0;
}

/* Of a host's GPUs, or of one GPU's instances: the only one that the driver lists the process on,
 * or the only one there is. */
static struct fl_gpu *only_choice(struct fl_gpus *gpus, const struct fl_process_facts *process,
                                  const struct fl_gpu *parent)
{
    struct fl_gpu *first = fl_first_gpu_on_host(gpus, process->node), *choice = NULL;
    size_t count = 0;
    for (struct fl_gpu *gpu = first; gpu; gpu = gpu->next_on_host) {
        for (const struct fl_gpu_holder *holder = gpu->holders; holder; holder = holder->next) {
            if (holder->process == process && holder->use && (!parent || gpu->parent == parent)) {
                choice = gpu;
                count++;
            }
        }
    }
    for (struct fl_gpu *gpu = count ? NULL : first; gpu; gpu = gpu->next_on_host) {
        if (gpu->device && !gpu->partitioned && (!parent || gpu->parent == parent)) {
            choice = gpu;
            count++;
        }
    }
    return count == 1 ? choice : NULL;
}

/* Other tools know a GPU by a number alone, and use one numbering for all that they record. */
static struct fl_gpu *numbered(struct fl_gpus *gpus, const struct fl_facts *facts,
                               const struct fl_track *track)
{
    const struct fl_node *node = &facts->nodes[track->stream];
    const struct fl_track *device =
        fl_reader_track(facts->reader, track, fl_attrs_number(track->attrs, "device"));
    if (device && gpus->slots[device->index].gpu)
        return gpus->slots[device->index].gpu;
    int64_t ordinal = fl_attrs_number(track->attrs, "ordinal");
    if (!node->imported_from || ordinal < 0)
        return NULL;
    bool may_share = fl_attrs_number(track->attrs, "unshared") != 1;
    for (struct fl_gpu *gpu = fl_first_gpu_on_host(gpus, node); may_share && gpu;
         gpu = gpu->next_on_host)
        if (gpu->node == node && gpu->index == ordinal && !(gpu->uuid && uuid_of(track)))
            return gpu;
    struct fl_gpu *gpu = add(gpus, node, track);
    gpu->index = ordinal;
    return gpu;
}

static struct fl_gpu_holder *holder_for(struct fl_gpus *gpus, struct fl_gpu *gpu,
                                        const struct fl_process_facts *process)
{
    struct fl_gpu_holder **link = &gpu->holders;
    for (; *link; link = &(*link)->next)
        if ((*link)->process == process)
            return *link;
    struct fl_gpu_holder *holder = *link = &gpus->holders[gpus->holder_count++];
    *holder = (struct fl_gpu_holder){ .process = process, .gpu = gpu };
    holder->since = holder->peak_used = holder->peak_allocated = FL_UNKNOWN;
    holder->peak_reserved = holder->retries = holder->ooms = FL_UNKNOWN;
    holder->peak_active = holder->peak_inactive = FL_UNKNOWN;
    return holder;
}

static void join_holder(struct fl_gpus *gpus, const struct fl_facts *facts,
                        const struct fl_track *track)
{
    const struct fl_process_facts *process = fl_facts_process(facts, track);
    if (!process)
        return;
    struct fl_gpu *gpu = find(gpus, process->node, uuid_of(track));
    gpu = gpu ? gpu : find_by_pci(gpus, process->node, pci_of(track));
    gpu = gpu ? gpu : numbered(gpus, facts, track);
    /* CUDA may give an instance the uuid of its GPU, and an old PyTorch gives none. */
    if (gpu ? gpu->partitioned : !uuid_of(track)) {
        struct fl_gpu *choice = only_choice(gpus, process, gpu);
        gpu = choice ? choice : gpu;
    }
    gpu = gpu ? gpu : add(gpus, process->node, track);
    struct fl_gpu_holder *holder = holder_for(gpus, gpu, process);
    gpus->slots[track->index] = (struct fl_gpu_slot){ gpu, holder };
    describe(gpu, track);
    if (fl_track_is(track, "device_use"))
        holder->use = track;
    else if (fl_track_is(track, "allocator"))
        holder->allocator = track;
}

static bool names_gpu(const struct fl_facts *facts, const struct fl_track *track)
{
    return uuid_of(track) || (facts->nodes[track->stream].imported_from &&
                              fl_max(fl_attrs_number(track->attrs, "ordinal"),
                                     fl_attrs_number(track->attrs, "device")) >= 0);
}

/* Such as an allocator or a stream of kernels. */
static bool is_seen_by_job(const struct fl_facts *facts, const struct fl_track *track)
{
    return fl_track_is(track, "allocator") ||
           (!fl_track_is(track, "device") && !fl_track_is(track, "device_use") &&
            names_gpu(facts, track));
}

int fl_gpus_join(struct fl_gpus *gpus, const struct fl_facts *facts)
{
    const struct fl_track *const *tracks = facts->run->tracks;
    size_t count = facts->run->track_count, about_gpus = 0;
    for (size_t i = 0; i < count; i++)
        about_gpus += fl_track_is(tracks[i], "device") || fl_track_is(tracks[i], "allocator") ||
                      names_gpu(facts, tracks[i]);
    if (!about_gpus)
        return 0;
    gpus->items = calloc(about_gpus, sizeof *gpus->items);
    gpus->holders = calloc(about_gpus, sizeof *gpus->holders);
    gpus->slots = calloc(count, sizeof *gpus->slots);
    gpus->by_host = (struct fl_gpu **)calloc(facts->run->host_count, sizeof(void *));
    if (!gpus->items || !gpus->holders || !gpus->slots || !gpus->by_host ||
        join_devices(gpus, facts, about_gpus))
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        if (fl_track_is(tracks[i], "device_use") && names_gpu(facts, tracks[i]))
            join_holder(gpus, facts, tracks[i]);
    for (size_t i = 0; i < count; i++)
        if (is_seen_by_job(facts, tracks[i]))
            join_holder(gpus, facts, tracks[i]);
    for (size_t i = 0; i < gpus->count; i++) {
        struct fl_gpu *gpu = &gpus->items[i];
        gpu->timeline = gpu->device ? fl_gpu_timeline_new(gpu->node) : NULL;
        if (gpu->device && !gpu->timeline)
            return -ENOMEM;
    }
    return 0;
}

void fl_gpus_free(struct fl_gpus *gpus)
{
    for (size_t i = 0; i < gpus->count; i++)
        free(gpus->items[i].timeline);
    free(gpus->items);
    free(gpus->holders);
    free(gpus->slots);
    free((void *)gpus->by_host);
}

struct fl_gpu *fl_first_gpu_on_host(const struct fl_gpus *gpus, const struct fl_node *node)
{
    return gpus->by_host ? gpus->by_host[node->stream->host] : NULL;
}

const struct fl_gpu *fl_gpu_of(const struct fl_gpus *gpus, const struct fl_track *track)
{
    return gpus->slots ? gpus->slots[track->index].gpu : NULL;
}

const struct fl_gpu_holder *fl_gpu_holder_of(const struct fl_gpus *gpus,
                                             const struct fl_track *track)
{
    return gpus->slots ? gpus->slots[track->index].holder : NULL;
}

static const struct fl_gpu_holder *larger(const struct fl_gpu_holder *a,
                                          const struct fl_gpu_holder *b)
{
    return !a || fl_max(b->peak_used, b->peak_reserved) > fl_max(a->peak_used, a->peak_reserved)
               ? b
               : a;
}

const struct fl_gpu_holder *fl_gpu_main_holder(const struct fl_gpus *gpus, const struct fl_gpu *gpu)
{
    const struct fl_gpu_holder *largest = NULL;
    for (const struct fl_gpu_holder *holder = gpu->holders; holder; holder = holder->next)
        largest = larger(largest, holder);
    for (size_t i = 0; gpu->partitioned && i < gpus->holder_count; i++)
        if (gpus->holders[i].gpu->parent == gpu)
            largest = larger(largest, &gpus->holders[i]);
    return largest;
}

static void add_short_uuid(struct fl_buffer *out, const char *uuid)
{
    for (size_t i = 0; i < SHORT_UUID && uuid[i]; i++)
        fl_buffer_byte(out, isalnum((unsigned char)uuid[i]) ? uuid[i] : '-');
}

void fl_name_gpu(struct fl_buffer *out, const struct fl_facts *facts, const struct fl_gpu *gpu)
{
    if (facts->node_count > 1 && gpu->node->name)
        fl_buffer_printf(out, "%s, ", gpu->node->name);
    int64_t index = gpu->parent ? gpu->parent->index : gpu->index;
    if (index != FL_UNKNOWN)
        fl_buffer_printf(out, "GPU %" PRId64, index);
    else
        fl_buffer_puts(out, !gpu->uuid ? "a GPU" : prefix_length(gpu->uuid) ? "" : "GPU-");
    if (gpu->uuid && (gpu->parent || index == FL_UNKNOWN)) {
        fl_buffer_puts(out, index != FL_UNKNOWN ? " (" : "");
        add_short_uuid(out, gpu->uuid);
        fl_buffer_puts(out, index != FL_UNKNOWN ? ")" : "");
    }
}
