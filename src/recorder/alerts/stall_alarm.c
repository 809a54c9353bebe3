/* What is said and done about a stall, from the warning until progress resumes. */
#include <signal.h>
#include <stdio.h>

#include "base/text.h"
#include "recorder/alerts/stall_watch.h"

#define STEADY_AGAIN FL_SECOND
#define STIRS_OF_RANKS 4
#define STEADY_AFTER_SIGNAL (30 * FL_SECOND)

static void say_resumed(struct fl_stall_watch *watch)
{
    char text[64];
    snprintf(text, sizeof text, "progress resumed after %s",
             fl_duration(watch->episode.stirred_at - watch->episode.since).text);
    fl_herald_alert(watch->herald, "resumed", text,
                    FL_ATTRS(FL_TIME("since", watch->episode.since)));
    watch->episode = (struct fl_stall_episode){ 0 };
}

/* A rank that fails prints, and takes seconds to end. NCCL's prints again a minute later. */
void fl_stall_note_stirring(struct fl_stall_watch *watch, int64_t now)
{
    struct fl_stall_episode *episode = &watch->episode;
    const struct fl_tree *tree = &watch->sampler->tree;
    for (size_t i = 0; i < tree->count; i++)
        episode->of_ranks |= tree->members[i]->identity.rank.world_size > 1;
    if (!episode->stirred_at || tree->rank_failed_at > episode->stirred_at) {
        episode->stirred_at = episode->counted_at = now;
        episode->stirs = 0;
    } else if (now - episode->counted_at >= STEADY_AGAIN) {
        episode->counted_at = now;
        episode->stirs++;
    }
    bool doomed = episode->ending || tree->rank_failed_at > episode->since;
    if (episode->stirs >= (episode->of_ranks ? STIRS_OF_RANKS : 1) &&
        (!doomed || now - episode->stirred_at >= STEADY_AFTER_SIGNAL))
        say_resumed(watch);
}

static void describe(struct fl_buffer *text, const struct fl_scene *scene, int64_t length,
                     int64_t gap)
{
    const int *principals = scene->principals;
    fl_buffer_printf(text, "warning: the job may hang: progress has stalled for %s",
                     fl_duration(length).text);
    if (gap)
        fl_buffer_printf(text, ", after a step every %s", fl_duration(gap).text);
    if (principals[FL_POSTURE_BUSY] || scene->dependents[FL_POSTURE_BUSY])
        fl_buffer_puts(text, "; it uses CPU, perhaps to spin");
    else if (!principals[FL_POSTURE_ASLEEP] && !scene->dependents[FL_POSTURE_ASLEEP])
        fl_buffer_puts(text, "; every process waits");
}

bool fl_stall_has_action(const struct fl_stall_watch *watch)
{
    const struct fl_action *action = &watch->herald->options->alerts.on_hang;
    return action->signal || action->command;
}

static void explain_action(const struct fl_stall_watch *watch)
{
    const struct fl_alert_settings *settings = &watch->herald->options->alerts;
    fl_actions_rehearse(watch->actions, &settings->on_hang, "--on-hang");
    if (fl_stall_has_action(watch) && !settings->hang_timeout && !settings->silent &&
        watch->silence.grade < FL_STALL_CERTAIN)
        fl_herald_print(watch->herald, "--on-hang: holding back, as the job may yet go on; "
                                       "--hang-timeout sets a limit for such waits");
}

void fl_stall_raise_alarm(struct fl_stall_watch *watch, const struct fl_scene *scene,
                          const struct fl_member *suspect, int64_t gap, bool act)
{
    const struct fl_recorder_options *options = watch->herald->options;
    struct fl_stall_episode *episode = &watch->episode;
    int64_t since = watch->silence.entered[FL_STALL_UNCLEAR], length = watch->motion.time - since;
    struct fl_buffer text = { 0 };
    describe(&text, scene, length, gap);
    fl_buffer_puts(&text, "; to see where: floodline analyze ");
    fl_text_for_shell(&text, options->folder->path);
    if (!episode->warned) {
        *episode = (struct fl_stall_episode){ .warned = true, .since = since };
        fl_herald_alert(watch->herald, "stall", fl_buffer_text(&text),
                        FL_ATTRS(FL_TIME("since", since)));
        explain_action(watch);
    }
    if (act) {
        episode->acted = true;
        episode->stirred_at = 0;
        fl_stall_watch_signal(watch, options->alerts.on_hang.signal);
        fl_actions_take(watch->actions, &options->alerts.on_hang,
                        &(struct fl_occasion){ "--on-hang", "stall", fl_buffer_text(&text), suspect,
                                               FL_UNKNOWN, FL_UNKNOWN, length });
    }
    fl_buffer_free(&text);
}

void fl_stall_watch_signal(struct fl_stall_watch *watch, int signal)
{
    watch->episode.ending |= signal && signal != SIGUSR1 && signal != SIGUSR2;
}

void fl_stall_watch_close(struct fl_stall_watch *watch)
{
    const struct fl_member *root = watch->sampler->tree.root;
    struct fl_stall_episode *episode = &watch->episode;
    if (!episode->warned || episode->acted || episode->ending || !root->status_known ||
        root->stat.wait_status || watch->sampler->tree.first_failure)
        return;
    episode->stirred_at = episode->stirred_at ? episode->stirred_at : root->ended_at;
    say_resumed(watch);
}
