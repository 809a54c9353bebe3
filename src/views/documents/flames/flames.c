#include "views/documents/flames/flames.h"

#include <stdlib.h>

#include "views/documents/flames/scales.h"
#include "views/documents/owners.h"
#include "views/html/page.h"

/* Numbers of listed calls. */
enum {
    USUAL_LIMIT = 2000,
    HIGHEST_LIMIT = 50000,
    LOWEST_STORED = 16,
    MOST_STORED = 120000,
};
enum {
    BYTES_PER_CALL = 12,       /* of a page, with its share of the tree */
    WEIGHING_BUDGET = 8000000, /* calls that the later slots may weigh in all */
    FEWEST_SLOTS = 32,
};

/* NULL when out of memory. */
static struct fl_booking *entry_for(struct fl_account *account, size_t slot, uint32_t call,
                                    bool may_recur)
{
    uint32_t key[] = { call, (uint32_t)slot };
    uint32_t id = may_recur ? fl_dictionary_id(&account->keys, key, sizeof key, true)
                            : (uint32_t)account->count;
    if (id < account->count)
        return &account->entries[id];
    if (id == FL_NO_ID || !FL_RESERVE(account->entries, account->capacity, account->count + 1))
        return NULL;
    account->entries[id] = (struct fl_booking){ .call = call, .next = account->firsts[slot] };
    account->firsts[slot] = (uint32_t)++account->count;
    return &account->entries[id];
}

void fl_flames_book(struct fl_flames *flames, const struct fl_process_facts *process, size_t slot,
                    uint32_t call, const int64_t amounts[static FL_MAX_MEASURES])
{
    struct fl_flame_process *state = fl_flames_process(flames, process);
    struct fl_account **account = !slot             ? &state->first
                                  : state->followed ? &state->later
                                                    : &flames->rest;
    if (!state->wanted || flames->calls.failed)
        return;
    *account = *account ? *account : calloc(1, sizeof **account);
    /* A heap has each site once. Looking a million up would be most of the work. */
    bool may_recur = slot || flames->kind->of_time;
    struct fl_booking *entry = *account ? entry_for(*account, slot, call, may_recur) : NULL;
    flames->calls.failed = !entry;
    for (size_t i = 0; entry && i < FL_MAX_MEASURES; i++)
        entry->amounts[i] = fl_saturated_sum(entry->amounts[i], amounts[i]);
}

static int64_t slot_length(const struct fl_flames *flames)
{
    return (flames->view->to - flames->view->from - 1) / fl_max((int64_t)flames->slot_count, 1) + 1;
}

int64_t fl_flames_edge(const struct fl_flames *flames, size_t edge)
{
    return fl_min(flames->view->from + (int64_t)edge * slot_length(flames), flames->view->to);
}

size_t fl_flames_slot_at(const struct fl_flames *flames, int64_t time)
{
    int64_t from = flames->view->from;
    int64_t slot = time <= from ? 1 : (time - from - 1) / slot_length(flames) + 1;
    return (size_t)fl_min(slot, (int64_t)flames->slot_count);
}

static void book_length(struct fl_flames *flames, const struct fl_process_facts *process,
                        size_t slot, uint32_t call, int64_t length,
                        const int weights[static FL_MAX_MEASURES])
{
    int64_t amounts[FL_MAX_MEASURES];
    for (size_t i = 0; i < FL_MAX_MEASURES; i++)
        amounts[i] = weights[i] * fl_max(length, 0);
    if (length > 0)
        fl_flames_book(flames, process, slot, call, amounts);
}

void fl_flames_spread(struct fl_flames *flames, const struct fl_process_facts *process,
                      uint32_t call, struct fl_time_range period,
                      const int weights[static FL_MAX_MEASURES], bool in_first_slot)
{
    if (in_first_slot)
        book_length(flames, process, 0, call,
                    fl_min(period.to, flames->to) - fl_max(period.from, flames->from), weights);
    for (size_t slot = flames->slot_count ? fl_flames_slot_at(flames, period.from) : 1;
         slot <= flames->slot_count && period.from < period.to; slot++) {
        int64_t until = fl_min(period.to, fl_flames_edge(flames, slot));
        book_length(flames, process, slot, call, until - period.from, weights);
        period.from = until;
    }
}

static void free_account(struct fl_account *account)
{
    if (!account)
        return;
    fl_dictionary_free(&account->keys);
    free(account->entries);
    free(account);
}

/* What is being written, and its accounts. */
struct writing {
    struct fl_flames flames;
    struct fl_scales scales;
    const struct fl_account **accounts; /* of the owner in hand */
    size_t account_count;
};

void fl_flames_forget(void *kept)
{
    struct fl_flames_kept *all = kept;
    fl_calls_free(&all->calls);
    for (size_t i = 0; i < FL_MAX_MEASURES; i++)
        fl_heap_free(&all->peaks[i]);
    fl_heap_log_free(all->heap_log);
    fl_stack_times_free(all->stack_times);
    free(all);
}

static int begin(struct writing *writing, const struct fl_flame_kind *kind, struct fl_view *view)
{
    void **kept = fl_view_kept(view, &fl_heap_document);
    *kept = *kept ? *kept : calloc(1, sizeof(struct fl_flames_kept));
    const struct fl_facts *facts = &view->analysis.facts;
    struct fl_flames *flames = &writing->flames;
    *writing = (struct writing){
        .flames = { .kind = kind,
                    .view = view,
                    .facts = facts,
                    .kept = *kept,
                    .processes = calloc(facts->process_count + 1, sizeof *flames->processes),
                    .from = view->from,
                    .to = view->to,
                    .whole = true },
        .accounts = calloc(2 * facts->process_count + 1, sizeof(struct fl_account *)),
    };
    if (!flames->kept)
        return -ENOMEM;
    flames->calls = flames->kept->calls;
    flames->kept->calls = (struct fl_calls){ 0 };
    if (!flames->calls.count)
        fl_calls_begin(&flames->calls, &view->analysis);
    if (!flames->processes || !writing->accounts || flames->calls.failed)
        return -ENOMEM;
    kind->survey(flames);
    return fl_owners_list(flames);
}

static int book(struct writing *writing, const struct fl_owner *owner)
{
    struct fl_flames *flames = &writing->flames;
    for (size_t i = 0; i < flames->facts->process_count; i++)
        flames->processes[i].wanted = fl_owner_has(owner, &flames->facts->processes[i]);
    int result = flames->kind->book(flames);
    return result ? result : fl_scales_begin(&writing->scales, &flames->calls);
}

static int end(struct writing *writing, int result)
{
    struct fl_flames *flames = &writing->flames;
    result = !result && flames->calls.failed ? -ENOMEM : result;
    for (size_t i = 0; flames->processes && i < flames->facts->process_count; i++) {
        free_account(flames->processes[i].first);
        free_account(flames->processes[i].later);
    }
    free_account(flames->rest);
    free(flames->processes);
    free(flames->owners);
    if (flames->kept && result != -ENOMEM)
        flames->kept->calls = flames->calls;
    else
        fl_calls_free(&flames->calls);
    fl_scales_free(&writing->scales);
    free((void *)writing->accounts);
    return result;
}

static void take_account(struct writing *writing, const struct fl_account *account)
{
    if (account)
        writing->accounts[writing->account_count++] = account;
}

/* Returns whether there was anything. */
static bool put_on_scales(struct writing *writing, size_t measure, size_t slot)
{
    bool any = false;
    for (size_t i = 0; i < writing->account_count; i++) {
        const struct fl_account *account = writing->accounts[i];
        for (uint32_t id = account->firsts[slot]; id; id = account->entries[id - 1].next) {
            const struct fl_booking *entry = &account->entries[id - 1];
            any |= entry->amounts[measure] != 0;
            if (entry->amounts[measure])
                fl_scales_add(&writing->scales, entry->call, entry->amounts[measure]);
        }
    }
    return any;
}

struct limits {
    size_t first, later; /* for slot 0, and for each other */
};

static void write_graphs(struct writing *writing, const struct fl_owner *owner,
                         struct limits limits, struct fl_json *json)
{
    const struct fl_flames *flames = &writing->flames;
    const struct fl_flame_kind *kind = flames->kind;
    writing->account_count = 0;
    for (size_t i = 0; i < flames->facts->process_count; i++) {
        if (!fl_owner_has(owner, &flames->facts->processes[i]))
            continue;
        take_account(writing, flames->processes[i].first);
        take_account(writing, flames->processes[i].later);
    }
    take_account(writing, owner == flames->owners ? flames->rest : NULL);
    size_t last = owner->followed && limits.later ? flames->slot_count : 0;
    for (size_t measure = 0; measure < FL_MAX_MEASURES; measure++) {
        bool by_rank_only = flames->scopes_are_totals && measure == FL_SCOPE_TIME;
        for (size_t slot = 0; slot <= last && !(by_rank_only && owner->process); slot++) {
            if (kind->of_time || slot <= 1)
                fl_scales_empty(&writing->scales);
            if (!put_on_scales(writing, measure, slot))
                continue;
            fl_json_open(json, NULL, '{');
            fl_owner_write_id(owner, "owner", json);
            fl_json_text(json, "measure", kind->measures[measure]);
            if (slot)
                fl_json_integer(json, "slot", (int64_t)slot);
            fl_scales_write(&writing->scales, slot ? limits.later : limits.first, kind->of_time,
                            json);
            fl_json_close(json, '}');
        }
    }
}

static void open_graphs(const struct fl_flames *flames, struct fl_json *json)
{
    flames->kind->write_times(flames, json);
    if (flames->slot_count) {
        fl_json_open(json, "edges_s", '[');
        for (size_t edge = 0; edge <= flames->slot_count; edge++)
            fl_json_seconds(json, NULL, fl_flames_edge(flames, edge));
        fl_json_close(json, ']');
    }
    fl_json_text(json, "unit", flames->kind->of_time ? "seconds" : "bytes");
    fl_json_open(json, "measures", '[');
    for (size_t i = 0; i < FL_MAX_MEASURES; i++)
        if (flames->has[i])
            fl_json_text(json, NULL, flames->kind->measures[i]);
    fl_json_close(json, ']');
    fl_owners_write(flames, json);
    fl_json_open(json, "graphs", '[');
}

static void close_graphs(struct fl_flames *flames, struct fl_json *json)
{
    fl_json_close(json, ']');
    fl_calls_write(&flames->calls, json);
}

int fl_flames_answer(const struct fl_flame_kind *kind, struct fl_view *view,
                     const struct fl_query *query, const struct fl_time_range *period,
                     struct fl_json *json, struct fl_error *error)
{
    struct writing writing;
    struct fl_flames *flames = &writing.flames;
    struct fl_owner owner;
    int result = begin(&writing, kind, view);
    if (period) {
        flames->whole = false;
        flames->from = period->from;
        flames->to = period->to;
    }
    result = result ? result : fl_owner_find(flames, query->ids, &owner, error);
    result = result ? result : book(&writing, &owner);
    if (!result) {
        struct limits limits = { fl_limit_of(query, USUAL_LIMIT, HIGHEST_LIMIT), 0 };
        open_graphs(flames, json);
        write_graphs(&writing, &owner, limits, json);
        close_graphs(flames, json);
    }
    return end(&writing, result);
}

static size_t share_of(size_t budget, size_t graphs)
{
    return (size_t)fl_max(LOWEST_STORED, fl_min((int64_t)(budget / graphs), USUAL_LIMIT));
}

/* The job and the suspects get more of the budget than other owners. */
static void write_stored(struct writing *writing, size_t budget, size_t graphs_per_slot,
                         struct fl_buffer *out)
{
    struct fl_flames *flames = &writing->flames;
    struct fl_json json = { .out = out, .compact = true };
    fl_buffer_clear(out);
    fl_json_open(&json, NULL, '{');
    open_graphs(flames, &json);
    for (size_t i = 0; i < flames->owner_count; i++) {
        const struct fl_owner *owner = &flames->owners[i];
        size_t peers = owner->followed || !i ? graphs_per_slot : 2 * flames->owner_count;
        struct limits limits = { share_of(budget / 3, peers),
                                 share_of(budget / 2, graphs_per_slot * flames->slot_count + 1) };
        write_graphs(writing, owner, limits, &json);
    }
    close_graphs(flames, &json);
    fl_json_close(&json, '}');
}

/* Less detail comes first; then go the later slots, and at last all owners but the job. */
static int store(struct writing *writing, size_t graphs_per_slot, struct fl_page *page, size_t room)
{
    struct fl_flames *flames = &writing->flames;
    struct fl_buffer out = { 0 };
    size_t budget = (size_t)fl_min((int64_t)(room / BYTES_PER_CALL), MOST_STORED);
    for (int attempt = 0; attempt < 4; attempt++) {
        flames->slot_count = attempt < 2 ? flames->slot_count : 0;
        flames->owner_count = attempt < 3 ? flames->owner_count : 1;
        write_stored(writing, attempt ? budget / 4 : budget, graphs_per_slot, &out);
        if (fl_page_part(page, flames->kind->name, &out, room))
            break;
    }
    fl_buffer_free(&out);
    return page->out->failed ? -ENOMEM : 0;
}

int fl_flames_embed(const struct fl_flame_kind *kind, struct fl_view *view, struct fl_page *page,
                    size_t room)
{
    struct writing writing;
    struct fl_flames *flames = &writing.flames;
    int result = begin(&writing, kind, view);
    size_t measures = 0;
    for (size_t i = 0; i < FL_MAX_MEASURES; i++)
        measures += flames->has[i];
    if (result || !measures)
        return end(&writing, result);
    size_t followed = fl_owners_follow(flames);
    /* A slot of time has only its own calls. One of a heap has nearly all, and is read from every
     * stream. */
    size_t weighed =
        kind->of_time
            ? 1
            : (followed + flames->facts->node_count) * flames->facts->run->stack_count + 1;
    flames->slot_count =
        (size_t)fl_max(FEWEST_SLOTS, fl_min((int64_t)(WEIGHING_BUDGET / weighed), FL_MAX_SLOTS));
    result = book(&writing, flames->owners);
    return end(&writing, result ? result : store(&writing, followed * measures, page, room));
}
