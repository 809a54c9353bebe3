/* Replaces the manifest. Each writer then looks again, and repeats that if it missed something. So
 * whoever comes last has seen every change, and none is lost. */
#include <errno.h>

#include "base/clock.h"
#include "base/random.h"
#include "formats/stormlog/sink_ledger.h"

enum {
    MOST_TRIES = 100,
    MOST_ERRORS = 5, /* as when NFS finds a file stale that was just replaced */
};

/* Whether they differ in no more than how far open segments have come. */
static bool agree(const struct fl_ledger *a, const struct fl_ledger *b)
{
    bool same = a->session_count == b->session_count && a->segment_count == b->segment_count;
    for (size_t i = 0; same && i < a->session_count; i++)
        same = a->sessions[i].status == b->sessions[i].status &&
               strcmp(a->sessions[i].origin.session, b->sessions[i].origin.session) == 0;
    for (size_t i = 0; same && i < a->segment_count; i++)
        same = a->segments[i].closed == b->segments[i].closed &&
               strcmp(a->segments[i].name.text, b->segments[i].name.text) == 0;
    return same;
}

static bool is_published(const struct fl_ledger *ledger, int folder)
{
    struct fl_ledger manifest = { 0 };
    bool same =
        fl_ledger_add_file(&manifest, folder, FL_SINK_MANIFEST) == 0 && agree(ledger, &manifest);
    fl_ledger_free(&manifest);
    return same;
}

static bool has_same_session(const struct fl_ledger *ledger, const struct fl_ledger *manifest,
                             const char *id)
{
    const struct fl_sink_session *own = fl_ledger_session(ledger, id),
                                 *listed = fl_ledger_session(manifest, id);
    bool same = own && listed && own->status == listed->status;
    for (size_t i = 0; same && i < ledger->segment_count; i++) {
        const struct fl_sink_segment *segment = &ledger->segments[i];
        if (!segment->session || strcmp(segment->session, id) != 0)
            continue;
        const struct fl_sink_segment *there = fl_ledger_segment(manifest, segment->name.text);
        same = there && there->closed == segment->closed;
    }
    return same;
}

/* Whether a later manifest than `written` has this writer's news. Its author then looks again. */
static bool is_relieved(const struct fl_ledger *written, int folder, const char *own_id)
{
    struct fl_ledger manifest = { 0 };
    bool relieved = fl_ledger_add_file(&manifest, folder, FL_SINK_MANIFEST) == 0 &&
                    !agree(written, &manifest) && has_same_session(written, &manifest, own_id);
    fl_ledger_free(&manifest);
    return relieved;
}

/* -EAGAIN if it may have replaced a manifest that knew more. */
static int replace(const struct fl_ledger *ledger, int folder, const char *own_id, bool durably)
{
    struct fl_ledger later = { 0 };
    int result = fl_ledger_save(ledger, NULL, folder, own_id, durably);
    result = result ? result : fl_ledger_read(&later, folder);
    fl_ledger_tidy(&later, folder);
    result = result ? result : agree(ledger, &later) ? 0 : -EAGAIN;
    fl_ledger_free(&later);
    return result;
}

int fl_publish_manifest(int folder, const struct fl_sink_session *own,
                        const struct fl_sink_settings *settings, struct fl_sink_counters *counters,
                        bool durably)
{
    for (int tries = 1, errors = 0;; tries++) {
        int64_t began = fl_now();
        struct fl_ledger ledger = { 0 };
        int result = fl_ledger_read(&ledger, folder);
        result = result ? result : fl_ledger_recover(&ledger, folder, own);
        if (!result)
            fl_ledger_prune(&ledger, folder, own, settings, counters);
        if (!result && (tries == 1 || !is_published(&ledger, folder)))
            result = replace(&ledger, folder, own->origin.session, durably);
        errors += result != -EAGAIN;
        bool done = !result || tries == MOST_TRIES || errors == MOST_ERRORS;
        if (!done) /* Another may do it meanwhile. */
            fl_sleep((int64_t)(fl_random() % (uint64_t)(2 * (fl_now() - began) + 1)));
        done = done || (result == -EAGAIN && is_relieved(&ledger, folder, own->origin.session));
        fl_ledger_free(&ledger);
        if (done)
            return result == -EAGAIN ? 0 : result;
    }
}
