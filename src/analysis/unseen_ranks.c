/* A launcher whose ranks ran outside the recorded tree, and the command that would record them. */
#include "analysis/unseen_ranks.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/analysis.h"
#include "base/clock.h"
#include "sources/launch_commands.h"

/* Ranks of a shorter launch may have come and gone between two samples. */
#define LONG_ENOUGH (3 * FL_SECOND)

/* A recorded command, which is quoted for a shell, and its words. */
struct line {
    const char *text;
    char **words, *letters;
    size_t *offsets; /* of each word in the text */
    struct fl_launch_command launcher;
};

static void free_line(struct line *line)
{
    free((void *)line->words);
    free(line->letters);
    free(line->offsets);
    *line = (struct line){ 0 };
}

static bool split(struct line *line, const char *text)
{
    size_t room = strlen(text) + 2, count = 0;
    *line = (struct line){ .text = text,
                           .words = (char **)calloc(room, sizeof(char *)),
                           .letters = malloc(room),
                           .offsets = calloc(room, sizeof(size_t)) };
    if (!line->words || !line->letters || !line->offsets)
        return false;
    char *out = line->letters;
    for (const char *at = text; *at; at += *at == ' ') {
        line->offsets[count] = (size_t)(at - text);
        line->words[count++] = out;
        for (bool quoted = false; *at && (quoted || *at != ' '); at++) {
            if (*at == '\'')
                quoted = !quoted;
            else
                *out++ = *(at += !quoted && *at == '\\' && at[1]);
        }
        *out++ = '\0';
    }
    return true;
}

/* False, with nothing to free, unless it launches a program that no other floodline records. */
static bool read_launch(struct line *line, const char *command)
{
    bool found = split(line, command) && fl_launch_command(line->words, &line->launcher) &&
                 line->launcher.reach != FL_RANKS_BELOW && !strstr(command, "floodline run") &&
                 !strstr(command, "floodline trace");
    if (!found)
        free_line(line);
    return found;
}

bool fl_starts_ranks_below(const char *command)
{
    struct line line;
    bool does = split(&line, command) && fl_launch_command(line.words, &line.launcher) &&
                (line.launcher.reach == FL_RANKS_BELOW || line.launcher.reach == FL_RANKS_ANYWHERE);
    free_line(&line);
    return does;
}

static bool names_a_file_of_programs(const struct line *line)
{
    return strstr(line->text, "-multi-prog") || strstr(line->text, "-app") ||
           strstr(line->text, "-config");
}

static bool runs(const struct fl_process_facts *process, const char *name)
{
    size_t len = strcspn(process->command, " ");
    const char *slash = memrchr(process->command, '/', len);
    const char *program = slash ? slash + 1 : process->command;
    return fl_starts_with(program, name) && program + strlen(name) == process->command + len;
}

static bool goes_to_other_hosts(const struct fl_facts *facts, int64_t launcher)
{
    static const char *const shells[] = { "ssh", "rsh", "srun", "pbs_tmrsh", "qrsh", "blaunch" };
    for (size_t i = 0; i < facts->process_count; i++)
        for (size_t s = 0; facts->processes[i].ppid == launcher && s < FL_COUNT(shells); s++)
            if (runs(&facts->processes[i], shells[s]))
                return true;
    return false;
}

/* As when mpirun starts its daemons through srun. */
static bool starts_daemons(const struct line *line, size_t program)
{
    const char *name = line->words[program];
    return strstr(name, "orted") || strstr(name, "prted") || strstr(name, "hydra_");
}

static bool left_ranks_unseen(const struct fl_facts *facts, const struct fl_process_facts *process,
                              const struct line *line)
{
    size_t program = fl_next_launched(&line->launcher, line->words, 0);
    if (line->launcher.reach == FL_RANKS_LATER)
        return process == process->node->root;
    if (program ? starts_daemons(line, program) : !names_a_file_of_programs(line))
        return false;
    if (line->launcher.reach == FL_RANKS_ELSEWHERE)
        return true;
    const struct fl_attempt *attempt = facts->ranks.attempt_count ? facts->ranks.attempts : NULL;
    if (attempt && (int64_t)attempt->count >= attempt->world_size)
        return false;
    const struct fl_process_facts *timed = attempt ? attempt->ranks[0].main : process;
    int64_t end = fl_or(timed->end, fl_or(timed->node->stream->last_time, 0));
    return (timed->start != FL_UNKNOWN && end - timed->start >= LONG_ENOUGH) ||
           goes_to_other_hosts(facts, process->pid);
}

static void rewrite(const struct line *line, const char *invocation, struct fl_buffer *out)
{
    size_t copied = 0;
    for (size_t at = 0; (at = fl_next_launched(&line->launcher, line->words, at));) {
        fl_buffer_append(out, line->text + copied, line->offsets[at] - copied);
        fl_buffer_printf(out, "%s -- ", invocation);
        copied = line->offsets[at];
    }
    if (copied)
        fl_buffer_puts(out, line->text + copied);
}

static void summarise(const struct fl_facts *facts, const struct fl_launch_command *launcher,
                      struct fl_buffer *out)
{
    if (launcher->reach == FL_RANKS_ANYWHERE && facts->ranks.attempt_count)
        fl_buffer_printf(out,
                         "only %zu of %" PRId64 " ranks %s recorded: the launcher %s started the "
                         "rest on other hosts",
                         facts->ranks.attempts->count, facts->ranks.attempts->world_size,
                         facts->ranks.attempts->count == 1 ? "was" : "were", launcher->name);
    else
        fl_buffer_printf(out, "only the launcher %s was recorded, not %s", launcher->name,
                         launcher->reach == FL_RANKS_LATER
                             ? "the job that it submitted"
                             : "its tasks, which run outside its process tree");
}

static int report(struct fl_analysis *analysis, const struct line *line)
{
    const char *invocation =
        fl_attrs_text(analysis->node->job->attrs, "invocation", "floodline run");
    struct fl_buffer summary = { 0 }, advice = { 0 }, command = { 0 }, note = { 0 };
    summarise(&analysis->facts, &line->launcher, &summary);
    rewrite(line, invocation, &command);
    if (command.len)
        fl_buffer_printf(&advice, "to record every rank, put floodline after the launcher%s:",
                         strstr(command.data, "***") ? " (and your secrets in place of ***)" : "");
    else if (line->launcher.reach == FL_RANKS_LATER)
        fl_buffer_printf(&advice,
                         "put floodline into the job's script: '%s -- COMMAND', or "
                         "'%s %s -- COMMAND' for several tasks",
                         invocation, *line->launcher.name == 's' ? "srun" : "mpirun", invocation);
    else
        fl_buffer_printf(&advice, "put '%s --' before each program in the file that lists them",
                         invocation);
    fl_buffer_printf(&note, "%s; %s%s%s", fl_buffer_text(&summary), fl_buffer_text(&advice),
                     command.len ? " " : "", fl_buffer_text(&command));
    analysis->unseen.advice = fl_analysis_keep(analysis, fl_buffer_text(&advice));
    analysis->unseen.command = fl_analysis_keep(analysis, command.data);
    analysis->unseen.note = fl_analysis_keep(analysis, fl_buffer_text(&note));
    analysis->unseen.summary = fl_analysis_keep(analysis, fl_buffer_text(&summary));
    bool kept = analysis->unseen.advice && analysis->unseen.summary && !command.failed;
    fl_buffer_free(&summary);
    fl_buffer_free(&advice);
    fl_buffer_free(&command);
    fl_buffer_free(&note);
    return kept ? 0 : -ENOMEM;
}

/* Not with wrapped tasks, nor with recorders on other hosts, nor when ranks were left out. */
static bool is_one_tree(const struct fl_analysis *analysis)
{
    const struct fl_node *node = analysis->node;
    return node && analysis->facts.node_count == 1 && !node->imported_from &&
           !fl_attrs_text(node->job->attrs, "launcher", NULL) &&
           !analysis->facts.run->selected.some_processes;
}

int fl_find_unseen_ranks(struct fl_analysis *analysis)
{
    const struct fl_facts *facts = &analysis->facts;
    for (size_t i = 0; is_one_tree(analysis) && i < facts->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        struct line line;
        /* As the user typed it, before env or a script made something else of it. */
        bool typed = process == analysis->node->root && analysis->command &&
                     read_launch(&line, analysis->command);
        if (!typed && (process->forked || !read_launch(&line, process->command)))
            continue;
        bool unseen = left_ranks_unseen(facts, process, &line);
        int result = unseen ? report(analysis, &line) : 0;
        free_line(&line);
        if (unseen)
            return result;
    }
    return 0;
}
