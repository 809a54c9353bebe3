#include "views/top/columns.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/text.h"

#define SILENT (30 * FL_SECOND)
#define SOON (600 * FL_SECOND)
enum {
    WARNING_PERCENT = 80,
    CRITICAL_PERCENT = 95,
    COMMAND_COLUMNS = 60,
    SHOWN_SCOPES = 3,
    LEVELS = 7, /* a full block would touch the row above */
    /* A history that moves by less than one part in so many does not fill its height. */
    RIPPLE_PARTS = 5,
};

static void put_size(struct fl_top_cell *cell, int64_t bytes)
{
    fl_buffer_puts(&cell->text, bytes == FL_UNKNOWN ? "" : fl_size(bytes).text);
}

static void put_number(struct fl_top_cell *cell, int64_t number, const char *unit)
{
    if (number != FL_UNKNOWN)
        fl_buffer_printf(&cell->text, "%" PRId64 "%s", number, unit);
}

static void host_name(struct fl_top_cell *cell, const struct fl_party *party)
{
    fl_buffer_puts(&cell->text, party->node->name ? party->node->name : "?");
}

static void one_of_hosts(struct fl_top_cell *cell, const struct fl_party *party)
{
    if (cell->present->hosts.count > 1)
        host_name(cell, party);
}

static void gpu_number(struct fl_top_cell *cell, const struct fl_party *party)
{
    const struct fl_gpu *gpu = party->gpu;
    put_number(cell, gpu->parent ? gpu->parent->index : gpu->index, gpu->parent ? " MIG" : "");
    fl_buffer_puts(&cell->text, cell->text.len ? "" : "?");
}

static void gpu_name(struct fl_top_cell *cell, const struct fl_party *party)
{
    fl_buffer_puts(&cell->text, party->gpu->name ? party->gpu->name : "");
}

static void rank(struct fl_top_cell *cell, const struct fl_party *party)
{
    put_number(cell, party->process->rank, "");
}

static void pid(struct fl_top_cell *cell, const struct fl_party *party)
{
    put_number(cell, party->process->pid, "");
}

static void command(struct fl_top_cell *cell, const struct fl_party *party)
{
    const char *text = party->process->command;
    /* The folder of the program says least, so such a command is taken to be too long. */
    bool has_folder = text[0] == '/' && strlen(text) <= COMMAND_COLUMNS;
    fl_short_command(&cell->text, text, has_folder ? strlen(text) - 1 : COMMAND_COLUMNS);
}

static void memory(struct fl_top_cell *cell, const struct fl_party *party)
{
    put_size(cell, party->memory.bytes);
}

static void limit(struct fl_top_cell *cell, const struct fl_party *party)
{
    put_size(cell, party->limit);
    if (party->limit_source)
        fl_buffer_printf(&cell->text, " %.*s", (int)strcspn(party->limit_source, "_"),
                         party->limit_source);
}

static void share(struct fl_top_cell *cell, const struct fl_party *party)
{
    if (party->limit > 0 && party->memory.bytes != FL_UNKNOWN)
        fl_buffer_printf(&cell->text, "%.0f%%", fl_percent(party->memory.bytes, party->limit));
}

static void room(struct fl_top_cell *cell, const struct fl_party *party)
{
    put_size(cell, party->room);
    double percent = party->room == FL_UNKNOWN ? 0 : 100 - fl_percent(party->room, party->limit);
    if (percent >= WARNING_PERCENT)
        cell->style = percent >= CRITICAL_PERCENT ? FL_STYLE_DANGER : FL_STYLE_WARNING;
}

static void rss(struct fl_top_cell *cell, const struct fl_party *party)
{
    put_size(cell, party->rss);
}

static void gpu_memory(struct fl_top_cell *cell, const struct fl_party *party)
{
    put_size(cell, party->gpu_memory);
}

static void cpu(struct fl_top_cell *cell, const struct fl_party *party)
{
    if (!isnan(party->cores) && party->current)
        fl_buffer_printf(&cell->text, "%.0f%%", 100 * party->cores);
}

static void processes(struct fl_top_cell *cell, const struct fl_party *party)
{
    if (!party->process || party->processes > 1)
        put_number(cell, party->processes, "");
}

static void history(struct fl_top_cell *cell, const struct fl_party *party)
{
    static const char *const levels[2][LEVELS] = { { "_", ".", "-", "=", "+", "*", "#" },
                                                   { "▁", "▂", "▃", "▄", "▅", "▆", "▇" } };
    const int64_t *cells = party->memory.history;
    int64_t low = INT64_MAX, high = FL_UNKNOWN;
    for (size_t i = 0; i < FL_HISTORY_CELLS; i++) {
        low = fl_min(low, fl_or(cells[i], low));
        high = fl_max(high, cells[i]);
    }
    if (high == FL_UNKNOWN)
        return;
    double span = (double)fl_max(high - low, high / RIPPLE_PARTS + 1);
    for (size_t i = 0; i < FL_HISTORY_CELLS; i++)
        fl_buffer_puts(
            &cell->text,
            cells[i] == FL_UNKNOWN
                ? " "
                : levels[cell->unicode][lround((double)(cells[i] - low) / span * (LEVELS - 1))]);
    cell->style = party->current ? FL_STYLE_ACCENT : cell->style;
}

static void trend(struct fl_top_cell *cell, const struct fl_party *party)
{
    int64_t rate = party->memory.bytes_per_s;
    if (rate > 0) {
        bool slow = rate < FL_MIB / 10;
        fl_buffer_printf(&cell->text, "+%s/%s", fl_size(slow ? rate * 3600 : rate).text,
                         slow ? "h" : "s");
        cell->style = FL_STYLE_WARNING;
    } else if (rate == 0) {
        fl_buffer_puts(&cell->text, "no rise");
        cell->style = FL_STYLE_FAINT;
    }
}

static void time_left(struct fl_top_cell *cell, const struct fl_party *party)
{
    struct fl_outlook outlook = party->outlook;
    if (outlook.time_left == FL_UNKNOWN)
        return;
    fl_buffer_printf(&cell->text, "%s%s", fl_duration(outlook.time_left).text,
                     outlook.believed ? "" : " if it lasts");
    cell->style = !outlook.believed          ? FL_STYLE_FAINT
                  : outlook.time_left < SOON ? FL_STYLE_DANGER
                                             : FL_STYLE_WARNING;
}

static void step(struct fl_top_cell *cell, const struct fl_party *party)
{
    if (!isnan(party->step))
        fl_buffer_printf(&cell->text, "%.12g", party->step);
}

static void step_time(struct fl_top_cell *cell, const struct fl_party *party)
{
    if (party->steps_per_s > 1e-9)
        fl_buffer_puts(&cell->text, fl_duration((int64_t)(FL_SECOND / party->steps_per_s)).text);
}

static void scope(struct fl_top_cell *cell, const struct fl_party *party)
{
    size_t count = party->scopes ? party->scopes->open_count : 0;
    for (size_t i = count > SHOWN_SCOPES ? count - SHOWN_SCOPES : 0; i < count; i++)
        fl_buffer_printf(&cell->text, "%s%s", party->scopes->open[i].scope.name,
                         i + 1 < count ? " / " : "");
}

static void scope_time(struct fl_top_cell *cell, const struct fl_party *party)
{
    if (!party->scopes)
        return;
    int64_t begin = fl_max(party->scopes->open[party->scopes->open_count - 1].begin, 0);
    int64_t until = fl_max(fl_or(party->process->end, party->node->stream->last_time), begin);
    fl_buffer_puts(&cell->text, fl_duration(until - begin).text);
}

bool fl_party_failed(const struct fl_party *party)
{
    return party->process->signal > 0 || party->process->exit_code > 0;
}

static void process_state(struct fl_top_cell *cell, const struct fl_party *party)
{
    const struct fl_process_facts *process = party->process;
    if (process->signal > 0)
        fl_buffer_puts(&cell->text, fl_signal_name((int)process->signal).text);
    else if (process->exit_code != FL_UNKNOWN)
        fl_buffer_printf(&cell->text, "exit %" PRId64, process->exit_code);
    else if (process->end != FL_UNKNOWN && !party->node->imported_from)
        fl_buffer_puts(&cell->text, "ended");
    cell->style = fl_party_failed(party) ? FL_STYLE_DANGER : cell->style;
}

static void host_state(struct fl_top_cell *cell, const struct fl_party *party)
{
    const struct fl_node *node = party->node;
    int64_t heard = fl_last_heard(cell->present->facts.run, node->stream);
    int64_t silence = heard < 0 ? 0 : fl_read_clock(CLOCK_REALTIME) - heard;
    cell->style = FL_STYLE_DANGER;
    if (cell->present->live && party->current && silence - SILENT > node->interval) {
        fl_buffer_printf(&cell->text, "no data for %s", fl_duration(silence).text);
    } else if (party->stalled_for > 0) {
        fl_buffer_printf(&cell->text, "stalled %s", fl_duration(party->stalled_for).text);
    } else if (fl_breaks_off(node) && !fl_is_remote(node)) {
        fl_buffer_puts(&cell->text, "cut off");
    } else if (!party->current) {
        fl_buffer_puts(&cell->text, "ended");
        cell->style = FL_STYLE_FAINT;
    }
}

static void busy(struct fl_top_cell *cell, const struct fl_party *party)
{
    put_number(cell, party->device[FL_DEVICE_BUSY], "%");
}

static void temperature(struct fl_top_cell *cell, const struct fl_party *party)
{
    put_number(cell, party->device[FL_DEVICE_TEMPERATURE], cell->unicode ? "°C" : " C");
}

static void power(struct fl_top_cell *cell, const struct fl_party *party)
{
    if (party->device[FL_DEVICE_POWER] != FL_UNKNOWN)
        put_number(cell, party->device[FL_DEVICE_POWER] / 1000, " W");
}

static void gpu_state(struct fl_top_cell *cell, const struct fl_party *party)
{
    if (party->unread)
        fl_buffer_puts(&cell->text, "no reading");
    else if (fl_is_held_down(party->device[FL_DEVICE_THROTTLE]))
        fl_buffer_puts(&cell->text, "throttled");
    cell->style = FL_STYLE_DANGER;
}

const struct fl_top_column fl_host_columns[] = {
    { "HOST", host_name, 0, false, 10 },  { "MEMORY", memory, 0, true, 0 },
    { "USED", share, 6, true, 0 },        { "LIMIT", limit, 4, false, 0 },
    { "FREE", room, 3, true, 0 },         { "CPU", cpu, 6, true, 0 },
    { "PROCS", processes, 7, true, 0 },   { "HISTORY", history, 5, false, 0 },
    { "TREND", trend, 2, true, 0 },       { "FULL IN", time_left, 1, false, 0 },
    { "STATE", host_state, 1, false, 0 }, { 0 },
};

const struct fl_top_column fl_gpu_columns[] = {
    { "GPU", gpu_number, 0, false, 0 },
    { "HOST", one_of_hosts, 2, false, 8 },
    { "MEMORY", memory, 0, true, 0 },
    { "USED", share, 4, true, 0 },
    { "OF", limit, 6, true, 0 },
    { "JOB'S", gpu_memory, 9, true, 0 },
    { "BUSY", busy, 1, true, 0 },
    { "TEMP", temperature, 5, true, 0 },
    { "POWER", power, 8, true, 0 },
    { "HISTORY", history, 7, false, 0 },
    { "TREND", trend, 3, true, 0 },
    { "FULL IN", time_left, 2, false, 0 },
    { "STATE", gpu_state, 1, false, 0 },
    { "NAME", gpu_name, 10, false, 12 },
    { 0 },
};

const struct fl_top_column fl_rank_columns[] = {
    { "RANK", rank, 0, false, 0 },
    { "HOST", one_of_hosts, 6, false, 8 },
    { "MEMORY", memory, 0, true, 0 },
    { "ON GPU", gpu_memory, 5, true, 0 },
    { "CPU", cpu, 4, true, 0 },
    { "PROCS", processes, 12, true, 0 },
    { "HISTORY", history, 8, false, 0 },
    { "TREND", trend, 2, true, 0 },
    { "FULL IN", time_left, 9, false, 0 },
    { "STEP", step, 7, true, 0 },
    { "EACH", step_time, 11, true, 0 },
    { "STATE", process_state, 1, false, 0 },
    { "FOR", scope_time, 10, true, 0 },
    { "SCOPE", scope, 3, false, 16 },
    { 0 },
};

const struct fl_top_column fl_process_columns[] = {
    { "PID", pid, 0, false, 0 },
    { "RANK", rank, 5, true, 0 },
    { "HOST", one_of_hosts, 7, false, 8 },
    { "MEMORY", memory, 0, true, 0 },
    { "RSS", rss, 12, true, 0 },
    { "ON GPU", gpu_memory, 8, true, 0 },
    { "CPU", cpu, 4, true, 0 },
    { "HISTORY", history, 10, false, 0 },
    { "TREND", trend, 3, true, 0 },
    { "STEP", step, 9, true, 0 },
    { "STATE", process_state, 1, false, 0 },
    { "FOR", scope_time, 11, true, 0 },
    { "SCOPE", scope, 6, false, 14 },
    { "COMMAND", command, 2, false, 16 },
    { 0 },
};
