#include "analysis/shortages.h"

#include <errno.h>
#include <stdlib.h>

#include "analysis/endings.h"

/* A process that ends this soon after a refusal, for lack of memory, has had one shortage. */
#define LAST_STRUGGLE (60 * FL_SECOND)

struct listing {
    struct fl_analysis *analysis;
    struct fl_shortages *shortages;
    struct fl_buffer text; /* the message of the next one */
    size_t fatal;          /* the first so many ended their processes */
    bool failed;
};

const char *fl_words_of_refusal(const char *text)
{
    static const char *const refusals[] = {
        "out of memory", "resource exhausted", "failed to allocate",     "allocation failed",
        "memoryerror",   "std::bad_alloc",     "cannot allocate memory", "can't allocate memory",
    };
    for (size_t i = 0; text && i < FL_COUNT(refusals); i++)
        if (strcasestr(text, refusals[i]))
            return refusals[i];
    return NULL;
}

static void add(struct listing *listing, struct fl_shortage shortage)
{
    struct fl_shortages *all = listing->shortages;
    shortage.message = fl_analysis_keep(listing->analysis, fl_buffer_text(&listing->text));
    fl_buffer_clear(&listing->text);
    if (shortage.message && FL_RESERVE(all->items, all->capacity, all->count + 1))
        all->items[all->count++] = shortage;
    else
        listing->failed = true;
}

static void word_request(struct fl_buffer *out, const struct fl_track *allocator, int64_t requested)
{
    bool amd = allocator && strcmp(fl_attrs_text(allocator->attrs, "platform", ""), "rocm") == 0;
    fl_buffer_printf(out, "%s out of memory.", amd ? "HIP" : "CUDA");
    if (requested >= 0)
        fl_buffer_printf(out, " Tried to allocate %s.", fl_size(requested).text);
}

/* The analysis keeps only each process's last. */
static void take_earlier_gpu_oom(struct listing *listing, const struct fl_mark *mark)
{
    const struct fl_process_facts *process =
        fl_facts_process(&listing->analysis->facts, mark->track);
    const struct fl_gpu_oom *last = process ? fl_gpu_oom_of(listing->analysis, process) : NULL;
    if (!last || last->time == mark->time)
        return;
    word_request(&listing->text, mark->track, fl_attrs_number(mark->attrs, "requested"));
    add(listing,
        (struct fl_shortage){
            .kind = FL_SHORTAGE_GPU,
            .time = mark->time,
            .process = process,
            .scope = fl_analysis_keep(listing->analysis, fl_attrs_text(mark->attrs, "scope", NULL)),
            .asker = fl_asker_of(mark->track),
            .ordinal = fl_attrs_number(mark->track->attrs, "ordinal"),
            .total = fl_attrs_number(mark->track->attrs, "total"),
            .superseded = true,
        });
}

static void take_refusal(struct listing *listing, const struct fl_mark *mark)
{
    const struct fl_process_facts *process =
        fl_facts_process(&listing->analysis->facts, mark->track);
    for (size_t i = 0; i < listing->fatal; i++) {
        const struct fl_shortage *fatal = &listing->shortages->items[i];
        if (fatal->kind == FL_SHORTAGE_REFUSED && fatal->process == process &&
            fatal->time - mark->time <= LAST_STRUGGLE)
            return;
    }
    fl_buffer_printf(&listing->text, "Failed to allocate %s",
                     fl_size(fl_attrs_number(mark->attrs, "requested")).text);
    add(listing, (struct fl_shortage){ FL_SHORTAGE_REFUSED, mark->time, process,
                                       .exception = "malloc.ENOMEM" });
}

static void take_mark(void *context, const struct fl_mark *mark)
{
    if (strcmp(mark->name, "gpu_oom") == 0)
        take_earlier_gpu_oom(context, mark);
    else if (strcmp(mark->name, "refusal") == 0)
        take_refusal(context, mark);
}

static void add_gpu_oom(struct listing *listing, const struct fl_gpu_oom *oom)
{
    const char *message = oom->message, *exception = NULL;
    size_t name = message ? strcspn(message, ": ") : 0;
    if (name && fl_starts_with(message + name, ": ") && memmem(message, name, "Error", 5)) {
        fl_buffer_append(&listing->text, message, name);
        exception = fl_analysis_keep(listing->analysis, fl_buffer_text(&listing->text));
        fl_buffer_clear(&listing->text);
        message += name + strlen(": ");
    }
    if (message)
        fl_buffer_puts(&listing->text, message);
    else
        word_request(&listing->text, oom->allocator, oom->said.requested);
    add(listing, (struct fl_shortage){ FL_SHORTAGE_GPU, oom->time, oom->process, exception,
                                       .scope = oom->scope, .asker = oom->said.asker,
                                       .ordinal = oom->said.ordinal,
                                       .total = fl_or(oom->said.total, oom->card.total) });
}

static void add_crash(struct listing *listing, const struct fl_crash *crash)
{
    /* A framework may raise a GPU's refusal in the host's words. */
    const struct fl_gpu_oom *oom = fl_gpu_oom_of(listing->analysis, crash->process);
    bool of_gpu = oom && !oom->went_on && llabs(crash->time - oom->time) <= FL_SECOND;
    if (crash->gpu_oom || of_gpu || fl_crash_is_launchers(crash))
        return;
    struct fl_crash_cause cause = fl_cause_of_crash(&listing->analysis->facts, crash);
    const char *exception = crash->exception, *message = crash->message;
    if (strcmp(cause.name, "allocation_refused") == 0) {
        if (!*exception)
            message = cause.words;
    } else if (fl_words_of_refusal(crash->raised_as) || fl_words_of_refusal(crash->raised_with)) {
        exception = crash->raised_as;
        message = crash->raised_with;
    } else if (!fl_words_of_refusal(message)) {
        return;
    }
    fl_buffer_puts(&listing->text, message);
    add(listing, (struct fl_shortage){ FL_SHORTAGE_REFUSED, crash->time, crash->process,
                                       *exception ? exception : NULL,
                                       .scope = *crash->scope ? crash->scope : NULL });
}

static void add_kill(struct listing *listing, const struct fl_kill *kill)
{
    const struct fl_analysis *analysis = listing->analysis;
    const char *scope = NULL;
    for (size_t i = 0; i < analysis->finding_count; i++)
        if (strcmp(analysis->findings[i].kind, "oom_kill") == 0 &&
            analysis->findings[i].process == kill->victim)
            scope = analysis->findings[i].scope;
    fl_buffer_printf(&listing->text, "Out of memory: the kernel %skilled ",
                     kill->proven ? "" : "probably ");
    if (kill->victim)
        fl_name_process(&listing->text, &analysis->facts, kill->victim);
    else
        fl_buffer_puts(&listing->text, "a short-lived process");
    add(listing, (struct fl_shortage){ FL_SHORTAGE_KILL, kill->time, kill->victim, .scope = scope,
                                       .proven = kill->proven });
}

static int by_time(const void *left, const void *right)
{
    const struct fl_shortage *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

int fl_list_shortages(struct fl_analysis *analysis, struct fl_shortages *shortages)
{
    *shortages = (struct fl_shortages){ 0 };
    struct listing listing = { .analysis = analysis, .shortages = shortages };
    struct fl_kills kills;
    int result = fl_find_kills(&analysis->facts, &kills);
    for (size_t i = 0; i < kills.count; i++)
        add_kill(&listing, &kills.items[i]);
    free(kills.items);
    for (size_t i = 0; analysis->endings && i < analysis->endings->crashes.count; i++)
        add_crash(&listing, &analysis->endings->crashes.items[i]);
    listing.fatal = shortages->count;
    for (size_t i = 0; i < analysis->gpu_oom_count; i++)
        add_gpu_oom(&listing, &analysis->gpu_ooms[i]);
    struct fl_visitor visitor = { .mark = take_mark, .context = &listing };
    if (!result)
        result = fl_reader_scan(analysis->facts.reader, &visitor);
    if (shortages->count)
        qsort(shortages->items, shortages->count, sizeof *shortages->items, by_time);
    fl_buffer_free(&listing.text);
    return listing.failed ? -ENOMEM : result;
}
