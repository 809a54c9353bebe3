#include "recorder/intake/guest.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "recorder/heap/heap.h"
#include "recorder/identity.h"
#include "recorder/intake/allocators.h"
#include "recorder/intake/kernels.h"
#include "recorder/intake/uncaught.h"

#define IDENTITY_PATIENCE (100 * FL_MILLISECOND)
/* About 1,000 short marks a second, after the first 100,000. */
#define MARK_COST FL_MILLISECOND
#define MARK_BYTES_AT_COST 64
#define MARK_BURST (100000 * MARK_COST)

static const struct {
    enum fl_probe_trait trait;
    const char *attribute;
} trait_attributes[] = {
    { FL_TRAIT_PYTHON, "python" },
    { FL_TRAIT_TRACED, "traced" },
    { FL_TRAIT_TORCH, "torch" },
};

static struct fl_writer *writer_of(const struct fl_guest *guest)
{
    return guest->lodging->session->writer;
}

/* Ends at the first empty string. */
static void copy_list(struct fl_buffer *out, const char *shared)
{
    char list[FL_IDENTITY_BYTES + 2] = { 0 };
    memcpy(list, shared, FL_IDENTITY_BYTES);
    size_t len = 0;
    while (list[len])
        len += strlen(list + len) + 1;
    fl_buffer_append(out, list, len);
}

static void take_identity(struct fl_guest *guest)
{
    struct fl_buffer arguments = { 0 }, variables = { 0 };
    copy_list(&arguments, guest->page->arguments);
    copy_list(&variables, guest->page->variables);
    fl_identity_offer(guest->lodging->session, guest->member, &arguments, &variables);
    fl_buffer_free(&arguments);
    fl_buffer_free(&variables);
}

void fl_guest_turn_away(const struct fl_mapping *page)
{
    atomic_store(&((struct fl_probe_page *)page->memory)->closed, 1);
    munmap(page->memory, page->size);
}

struct fl_guest *fl_guest_create(struct fl_lodging *lodging, struct fl_tree *tree,
                                 const struct fl_mapping *page)
{
    struct fl_probe_page *shared = page->memory;
    struct fl_guest *guest = malloc(sizeof *guest);
    struct fl_member *member = guest ? fl_tree_admit(tree, page->pid, shared->parent) : NULL;
    if (!member) {
        free(guest);
        fl_guest_turn_away(page);
        return NULL;
    }
    int64_t now = fl_session_now(lodging->session);
    *guest = (struct fl_guest){
        .lodging = lodging,
        .page = shared,
        .image = page->image,
        .member = member,
        .counters = { .writer = lodging->session->writer, .process = member->track },
        .execs = member->sharing.execs,
        .arrived = now,
        .first_event = now,
        .program_since = FL_UNKNOWN,
        .ended = FL_UNKNOWN,
    };
    member->probe.guests++;
    member->probe.weighed_at = FL_UNKNOWN;
    take_identity(guest);
    return guest;
}

bool fl_guest_awaits_identity(const struct fl_guest *guest, int64_t now)
{
    return now - guest->arrived < IDENTITY_PATIENCE && fl_identity_expected(guest->member);
}

int64_t fl_guest_importance(const struct fl_guest *guest, bool has_open_scopes)
{
    guest->member->probe.left_scopes_open |= has_open_scopes;
    return fl_tree_importance(guest->member, has_open_scopes);
}

void fl_guest_close(struct fl_guest *guest)
{
    struct fl_member *member = guest->member;
    fl_heap_close(guest->heap);
    fl_guest_flush(guest);
    fl_allocators_close(guest);
    fl_counters_close(&guest->counters, fl_guest_importance(guest, false));
    fl_kernels_close(guest);
    member->probe.left_scopes_open |= guest->ranges.shown > 0;
    if (!member->root && !member->stat.start_ticks && guest->first_event < member->first_seen) {
        member->first_seen = fl_max(guest->first_event, 0);
        fl_writer_annotate(writer_of(guest), member->track,
                           FL_ATTRS(FL_TIME("start", member->first_seen)));
    }
    member->probe.guests--;
    if (member->probe.guest == guest)
        member->probe.guest = NULL;
    fl_guest_turn_away(&(struct fl_mapping){ .memory = guest->page, .size = sizeof *guest->page });
    fl_buffer_free(&guest->late_mark.text);
    free(guest->ranges.places);
    free(guest->uncaught);
    free(guest->scopes);
    free(guest);
}

static void count_dropped(struct fl_guest *guest)
{
    uint64_t dropped = guest->has_had_lane ? fl_page_dropped(guest->page) : guest->page->dropped;
    /* No process drops an event every nanosecond, and only we may close a page. */
    bool garbled = dropped < guest->dropped || guest->page->closed ||
                   dropped > (uint64_t)(fl_session_now(guest->lodging->session) + FL_SECOND);
    if (garbled && !guest->garbled)
        fl_writer_lost(writer_of(guest), 1);
    guest->garbled = garbled;
    if (garbled || dropped == guest->dropped)
        return;
    fl_writer_lost(writer_of(guest), dropped - guest->dropped);
    guest->dropped = dropped;
}

void fl_guest_flush(struct fl_guest *guest)
{
    uint32_t traits = atomic_load_explicit(&guest->page->traits, memory_order_relaxed);
    for (size_t i = 0; i < FL_COUNT(trait_attributes); i++)
        if (traits & ~guest->traits & trait_attributes[i].trait)
            fl_writer_annotate(writer_of(guest), guest->member->track,
                               FL_ATTRS(FL_NUMBER(trait_attributes[i].attribute, 1)));
    guest->traits |= traits;
    /* A page alone may have come only for the sake of the heap. */
    if (!guest->probed && (traits || guest->has_had_lane)) {
        guest->probed = true;
        fl_writer_annotate(writer_of(guest), guest->member->track,
                           FL_ATTRS(FL_NUMBER("probed", 1)));
    }
    count_dropped(guest);
    fl_uncaught_flush(guest);
    fl_allocators_flush(guest);
    fl_counters_flush(&guest->counters);
    fl_kernels_flush(guest);
    fl_guest_flush_mark(guest, guest->late_mark.track);
}

static uint32_t defined_scopes(const struct fl_guest *guest)
{
    uint32_t count = atomic_load_explicit(&guest->page->scope_count, memory_order_acquire);
    return count < FL_MAX_SCOPES ? count : FL_MAX_SCOPES;
}

int64_t fl_guest_page_weight(const struct fl_guest *guest)
{
    const struct fl_probe_page *page = guest->page;
    uint32_t scopes = defined_scopes(guest);
    int64_t ranges = fl_min(atomic_load(&page->range_count), FL_MAX_RANGES);
    int64_t texts = fl_min(page->scopes[scopes].text, FL_SCOPE_BYTES) + FL_MAX_NAME;
    return fl_whole_pages((const char *)&page->scopes[scopes + 1] - (const char *)page) +
           fl_whole_pages(ranges * (int64_t)sizeof page->ranges[0]) + fl_whole_pages(texts) +
           2 * fl_page_size();
}

/* Copies the string at *offset and moves past it. */
static bool copy_name(const struct fl_probe_page *page, size_t *offset, char name[FL_MAX_NAME])
{
    const volatile char *texts = page->texts;
    for (size_t len = 0; len < FL_MAX_NAME && *offset < FL_SCOPE_BYTES; len++)
        if (!(name[len] = texts[(*offset)++]))
            return true;
    return false;
}

/* Its texts are valid until the lodging's is next used. */
static bool read_scope(struct fl_guest *guest, uint32_t id, struct fl_scope *scope)
{
    if (!id || id > defined_scopes(guest))
        return false;
    const volatile struct fl_page_scope *shared = &guest->page->scopes[id];
    struct fl_page_scope entry = { shared->text, shared->line, shared->origin };
    struct fl_buffer *text = &guest->lodging->text;
    size_t offset = entry.text, starts[3];
    fl_buffer_clear(text);
    for (size_t i = 0; i < FL_COUNT(starts); i++) {
        char name[FL_MAX_NAME];
        if (!copy_name(guest->page, &offset, name))
            return false;
        starts[i] = text->len;
        fl_append_masked(text, &guest->lodging->session->secrets, name);
    }
    if (text->failed || entry.origin >= FL_ORIGINS)
        return false;
    *scope = (struct fl_scope){ text->data + starts[0], text->data + starts[1],
                                text->data + starts[2], entry.line, entry.origin };
    return true;
}

static struct fl_guest_scope *place_for(struct fl_guest *guest, uint32_t id)
{
    if (!FL_RESERVE(guest->scopes, guest->scope_capacity, id + 1))
        return NULL;
    while (guest->scope_count <= id)
        guest->scopes[guest->scope_count++] = (struct fl_guest_scope){ 0 };
    return &guest->scopes[id];
}

struct fl_guest_scope *fl_guest_scope(struct fl_guest *guest, uint32_t id)
{
    if (id < guest->scope_count && guest->scopes[id].known)
        return &guest->scopes[id];
    struct fl_scope scope;
    struct fl_guest_scope *place = read_scope(guest, id, &scope) ? place_for(guest, id) : NULL;
    if (place) {
        place->id = fl_writer_scope(writer_of(guest), &scope);
        place->known = true;
    }
    return place;
}

const char *fl_guest_scope_name(struct fl_guest *guest, uint32_t id)
{
    struct fl_scope scope;
    return read_scope(guest, id, &scope) ? scope.name : NULL;
}

bool fl_guest_counter(struct fl_guest *guest, uint32_t id, int64_t time, double value)
{
    enum {
        ONE_TOO_MANY = UINT16_MAX
    };
    if (id >= guest->scope_count || !guest->scopes[id].counter) {
        struct fl_scope scope;
        if (!read_scope(guest, id, &scope) || !place_for(guest, id))
            return false;
        uint32_t number = fl_counters_find(&guest->counters, scope.name);
        guest->scopes[id].counter = number ? (uint16_t)number : ONE_TOO_MANY;
    }
    if (guest->scopes[id].counter == ONE_TOO_MANY)
        return false;
    fl_counters_set(&guest->counters, guest->scopes[id].counter, time, value);
    return true;
}

const char *fl_guest_masked(struct fl_guest *guest, const char *text)
{
    struct fl_buffer *masked = &guest->lodging->text;
    fl_buffer_clear(masked);
    fl_append_masked(masked, &guest->lodging->session->secrets, text);
    return fl_buffer_text(masked);
}

static void write_mark(struct fl_guest *guest, uint32_t track, int64_t time, const char *text)
{
    fl_writer_mark(writer_of(guest), track, time, "mark",
                   FL_ATTRS(FL_TEXT("text", fl_guest_masked(guest, text))));
}

void fl_guest_flush_mark(struct fl_guest *guest, uint32_t track)
{
    struct fl_late_mark *late = &guest->late_mark;
    if (!track || late->track != track)
        return;
    write_mark(guest, track, late->time, fl_buffer_text(&late->text));
    late->track = 0;
}

void fl_guest_mark(struct fl_guest *guest, uint32_t track, int64_t time, const char *text)
{
    struct fl_late_mark *late = &guest->late_mark;
    int64_t cost = MARK_COST * (1 + (int64_t)strlen(text) / MARK_BYTES_AT_COST);
    if (fl_allowance_take(&guest->mark_allowance, time, cost, MARK_BURST)) {
        fl_guest_flush_mark(guest, late->track);
        write_mark(guest, track, time, text);
        return;
    }
    if (late->track)
        fl_writer_lost(writer_of(guest), 1);
    if (late->track && late->time > time)
        return;
    fl_buffer_clear(&late->text);
    fl_buffer_puts(&late->text, text);
    late->track = track;
    late->time = time;
}
