#include "python/strand.h"

#include "base/array.h"
#include "base/clock.h"
#include "python/module.h"

enum {
    ALL,
    STAGED,
    LISTS
};
enum {
    BUCKET_BITS = 12
};

struct key {
    const void *ledger, *task;
    uint64_t thread;
};

struct fl_strand {
    struct key key;
    struct fl_strand *next;   /* in its bucket */
    struct fl_strand *thread; /* the strand of its thread, perhaps itself; NULL while set aside */
    struct fl_node *top[LISTS];
    int64_t since;

    /* Only for a thread's. */
    struct fl_node tasks; /* stands for all that is open in its tasks */
    size_t in_tasks[LISTS];
    const struct fl_strand *latest; /* the last one on which anything happened */
    int64_t nested[LISTS];          /* what the probe's inner_so_far said at `since` */
};

size_t fl_threads_with_strands;
static struct fl_strand *buckets[1 << BUCKET_BITS];

/* Unlike a pthread_t, never given to another thread. */
static uint64_t this_thread(void)
{
    static uint64_t threads;
    __attribute__((tls_model("initial-exec"))) static _Thread_local uint64_t number;
    return number ? number : (number = ++threads);
}

/* A task's strands share a bucket. */
static struct fl_strand **bucket_of(const void *task, uint64_t thread)
{
    uint64_t hash = ((uintptr_t)task + thread) * UINT64_C(0x9e3779b97f4a7c15);
    return &buckets[hash >> (64 - BUCKET_BITS)];
}

/* The pointer that leads to the strand, or the NULL at the end of its bucket. */
static struct fl_strand **place_of(struct key key)
{
    struct fl_strand **place = bucket_of(key.task, key.thread);
    while (*place && ((*place)->key.task != key.task || (*place)->key.thread != key.thread ||
                      (*place)->key.ledger != key.ledger))
        place = &(*place)->next;
    return place;
}

static void note_nested(struct fl_strand *thread)
{
    fl_probe->inner_so_far(&thread->nested[ALL], &thread->nested[STAGED]);
}

static struct fl_strand *find_or_add(struct key key, int64_t now)
{
    struct fl_strand **place = place_of(key);
    if (*place || !(*place = malloc(sizeof **place)))
        return *place;
    **place = (struct fl_strand){ .key = key, .thread = *place, .since = now };
    if (!key.ledger && !key.task) {
        fl_threads_with_strands++;
        note_nested(*place);
    }
    return *place;
}

static void free_if_empty(struct fl_strand *strand)
{
    if (strand->top[ALL])
        return;
    if (strand->thread) {
        *place_of(strand->key) = strand->next;
        fl_threads_with_strands -= !strand->key.ledger && !strand->key.task;
        if (strand->thread->latest == strand)
            strand->thread->latest = NULL;
    }
    free(strand);
}

static struct fl_strand *open_strand(const void *ledger, const void *task, int64_t now)
{
    struct fl_strand *thread = find_or_add((struct key){ ledger, NULL, this_thread() }, now);
    if (!thread || !task)
        return thread;
    struct fl_strand *strand = find_or_add((struct key){ ledger, task, thread->key.thread }, now);
    if (strand)
        strand->thread = thread;
    else
        free_if_empty(thread);
    return strand;
}

static size_t lists_of(const struct fl_node *node)
{
    return node->stage ? LISTS : 1;
}

static void link_node(struct fl_strand *strand, struct fl_node *node)
{
    node->strand = strand;
    for (size_t list = 0; list < lists_of(node); list++) {
        node->links[list] = (struct fl_links){ .below = strand->top[list] };
        if (strand->top[list])
            strand->top[list]->links[list].above = node;
        strand->top[list] = node;
        if (strand->thread && strand->key.task)
            strand->thread->in_tasks[list]++;
    }
}

static void unlink_node(struct fl_node *node)
{
    struct fl_strand *strand = node->strand;
    for (size_t list = 0; list < lists_of(node); list++) {
        struct fl_links links = node->links[list];
        if (links.below)
            links.below->links[list].above = links.above;
        *(links.above ? &links.above->links[list].below : &strand->top[list]) = links.below;
        if (strand->thread && strand->key.task)
            strand->thread->in_tasks[list]--;
    }
    node->strand = NULL;
}

/* Call after changing a strand, which may be gone afterwards. */
static void tidy(struct fl_strand *strand)
{
    struct fl_strand *thread = strand->key.task ? strand->thread : NULL;
    free_if_empty(strand);
    if (!thread)
        return;
    if (thread->tasks.strand)
        unlink_node(&thread->tasks);
    thread->tasks.stage = thread->in_tasks[STAGED] > 0;
    if (thread->in_tasks[ALL])
        link_node(thread, &thread->tasks);
    free_if_empty(thread);
}

static void credit(struct fl_strand *strand, int64_t now, const int64_t nested[LISTS])
{
    int64_t passed = now - strand->since;
    if (strand->top[ALL])
        strand->top[ALL]->self += fl_max(passed - nested[ALL], 0);
    if (strand->top[STAGED])
        strand->top[STAGED]->stage_self += fl_max(passed - nested[STAGED], 0);
    strand->since = fl_max(now, strand->since);
}

/* Finds the time in nested scopes since the last event, and charges the scope around for the rest.
 */
static void settle_with_probe(struct fl_strand *thread, int64_t now, int64_t nested[LISTS])
{
    if (!thread->top[ALL])
        return;
    int64_t passed = fl_max(now - thread->since, 0);
    fl_probe->inner_so_far(&nested[ALL], &nested[STAGED]);
    nested[ALL] = fl_min(fl_max(nested[ALL] - thread->nested[ALL], 0), passed);
    nested[STAGED] = fl_min(fl_max(nested[STAGED] - thread->nested[STAGED], 0), nested[ALL]);
    int64_t staged = thread->top[STAGED] ? passed - nested[STAGED] : 0;
    if (staged)
        fl_probe->charge(staged, true);
    /* Negative where that took the time of nested scopes without a stage a second time. */
    int64_t rest = passed - nested[ALL] - staged;
    if (rest)
        fl_probe->charge(rest, false);
    note_nested(thread);
}

/* Hands out the time that has passed. Call before changing a strand. */
static void settle(struct fl_strand *strand, int64_t now)
{
    static const int64_t none[LISTS];
    struct fl_strand *thread = strand->thread;
    if (!thread)
        return;
    int64_t nested[LISTS] = { 0 };
    if (!thread->key.ledger && thread->key.thread == this_thread())
        settle_with_probe(thread, now, nested);
    credit(thread, now, nested);
    /* After another task's turn, there's no telling whose those nested scopes were. */
    if (strand != thread)
        credit(strand, now, thread->latest == strand ? nested : none);
    thread->latest = strand;
}

bool fl_strand_push(const void *ledger, const void *task, struct fl_node *node, int64_t now)
{
    struct fl_strand *strand = open_strand(ledger, task, now);
    if (!strand)
        return false;
    settle(strand, now);
    link_node(strand, node);
    tidy(strand);
    return true;
}

void fl_strand_remove(struct fl_node *node, int64_t now)
{
    struct fl_strand *strand = node->strand;
    if (!strand)
        return;
    settle(strand, now);
    unlink_node(node);
    tidy(strand);
}

static void move_from(struct fl_node *node, struct fl_strand *to, int64_t now)
{
    struct fl_strand *from = node->strand;
    settle(from, now);
    settle(to, now);
    while (node) {
        struct fl_node *above = node->links[ALL].above;
        if (node != &from->tasks) {
            unlink_node(node);
            link_node(to, node);
        }
        node = above;
    }
    tidy(from);
    tidy(to);
}

void fl_strand_suspend(struct fl_node *node, int64_t now)
{
    struct fl_strand *aside =
        node->strand && node->strand->thread ? calloc(1, sizeof *aside) : NULL;
    if (aside)
        move_from(node, aside, now);
}

void fl_strand_resume(const void *ledger, const void *task, struct fl_node *node, int64_t now)
{
    if (!node->strand || node->strand->thread)
        return;
    struct fl_strand *strand = open_strand(ledger, task, now);
    if (strand)
        move_from(node, strand, now);
}

void fl_strand_borrow(struct fl_node *node, int64_t time)
{
    struct fl_node *below = node->strand ? node->links[ALL].below : NULL;
    if (!below)
        return;
    below->self = fl_max(below->self - time, 0);
    below->stage_self = fl_max(below->stage_self - time, 0);
}

bool fl_task_has_strand(const void *task)
{
    uint64_t thread = this_thread();
    for (const struct fl_strand *strand = *bucket_of(task, thread); strand; strand = strand->next)
        if (strand->key.task == task && strand->key.thread == thread)
            return true;
    return false;
}

static struct fl_strand *own_strand(void)
{
    return fl_threads_with_strands ? *place_of((struct key){ .thread = this_thread() }) : NULL;
}

bool fl_thread_has_strand(void)
{
    return own_strand();
}

void fl_strand_before_nested_end(void)
{
    struct fl_strand *thread = own_strand();
    if (thread)
        settle(thread, fl_now());
}

void fl_strand_after_nested_end(void)
{
    struct fl_strand *thread = own_strand();
    if (thread)
        note_nested(thread);
}
