#include "cli/completion/shells.h"

static const char *const offers[] = {
    [FL_OFFER_NOTHING] = "nothing",   [FL_OFFER_FILES] = "files",
    [FL_OFFER_FOLDERS] = "folders",   [FL_OFFER_PIDS] = "pids",
    [FL_OFFER_PROGRAMS] = "programs", [FL_OFFER_WORDS] = "words",
};

/* It does not need the bash-completion package, but with it a job's command completes as usual. */
static const char driver[] =
    "# Sets typed to the words up to the cursor, joined again where bash split them at = or :,\n"
    "# and places to their indexes in COMP_WORDS.\n"
    "_floodline_split() {\n"
    "    local i line=$COMP_LINE\n"
    "    for ((i = 0; i <= COMP_CWORD; i++)); do\n"
    "        if ((i)) && [[ $line == [![:space:]]* ]]; then\n"
    "            typed[${#typed[@]} - 1]+=${COMP_WORDS[i]}\n"
    "        else\n"
    "            typed+=(\"${COMP_WORDS[i]-}\") places+=(\"$i\")\n"
    "        fi\n"
    "        line=${line#*\"${COMP_WORDS[i]-}\"}\n"
    "    done\n"
    "}\n"
    "\n"
    "_floodline_reply() {\n"
    "    local word\n"
    "    case $offer in\n"
    "    files) compopt -o default ;;\n"
    "    folders) compopt -o dirnames ;;\n"
    "    pids) words=(/proc/[0-9]*) && words=(\"${words[@]#/proc/}\") ;;\n"
    "    programs) compopt -o filenames && mapfile -t COMPREPLY < <(compgen -c -- \"$1\") ;;\n"
    "    esac\n"
    "    [[ $offer == words || $offer == pids ]] || return 0\n"
    "    for word in \"${words[@]}\"; do\n"
    "        word=${word// /\\\\ }\n"
    "        [[ $word != \"$1\"* ]] || COMPREPLY+=(\"$word\")\n"
    "    done\n"
    "}\n"
    "\n"
    "_floodline() {\n"
    "    local typed=() places=() options words offer has_job command= ended= i last\n"
    "    COMPREPLY=()\n"
    "    _floodline_split\n"
    "    last=$((${#typed[@]} - 1))\n"
    "    ((last < 2)) || command=${typed[1]}\n"
    "    _floodline_command \"$command\" || return 0\n"
    "    for ((i = 2; i < last; i++)); do\n"
    "        if [[ $ended || ${typed[i]} != -?* ]]; then\n"
    "            [[ $has_job ]] && break\n"
    "        elif [[ ${typed[i]} == -- ]]; then\n"
    "            ended=1\n"
    "        elif _floodline_value \"$command ${typed[i]}\"; then\n"
    "            ((++i < last)) || { _floodline_reply \"$2\"; return; }\n"
    "            _floodline_command \"$command\"\n"
    "        fi\n"
    "    done\n"
    "    if ((i < last)); then\n"
    "        if [[ $offer == programs ]] && declare -F _command_offset >/dev/null; then\n"
    "            _command_offset \"${places[i]}\"\n"
    "            return\n"
    "        fi\n"
    "        offer=files\n"
    "    elif [[ ! $ended && ${typed[last]} == --*=* ]]; then\n"
    "        _floodline_value \"$command ${typed[last]%%=*}\" || return 0\n"
    "    elif [[ ! $ended && ${typed[last]} == -* ]]; then\n"
    "        offer=words words=(\"${options[@]}\")\n"
    "    fi\n"
    "    _floodline_reply \"$2\"\n"
    "}\n"
    "\n"
    "complete -F _floodline floodline\n";

static void put_offer(struct fl_buffer *out, struct fl_completed completed)
{
    fl_buffer_printf(out, "offer=%s", offers[completed.offer]);
    if (completed.offer == FL_OFFER_WORDS) {
        fl_buffer_puts(out, " words=(");
        fl_put_backslashed_words(out, completed.words, " ");
        fl_buffer_byte(out, ')');
    }
    fl_buffer_puts(out, " ;;\n");
}

static void put_command(struct fl_buffer *out, const struct fl_completed_command *completed)
{
    const struct fl_command *command = completed->command;
    fl_buffer_printf(out, "    '%s') options=(", command->name ? command->name : "");
    for (size_t i = 0; i < completed->option_count; i++)
        fl_buffer_printf(out, "%s--%s", i ? " " : "", completed->options[i].option->name);
    fl_buffer_printf(out, ") has_job=%s ", command->takes_command_line ? "1" : "");
    put_offer(out, completed->operands);
}

static void put_values(struct fl_buffer *out, const struct fl_completed_command *completed)
{
    const char *name = completed->command->name;
    for (size_t i = 0; i < completed->option_count; i++) {
        const struct fl_option *option = completed->options[i].option;
        if (option->type == FL_OPTION_FLAG)
            continue;
        fl_buffer_printf(out, "    '%s --%s'", name, option->name);
        if (option->letter)
            fl_buffer_printf(out, " | '%s -%c'", name, option->letter);
        fl_buffer_puts(out, ") ");
        put_offer(out, completed->options[i].value);
    }
}

void fl_put_bash_completion(struct fl_buffer *out, const struct fl_completed_command *commands,
                            size_t count)
{
    const char *end = "    *) return 1 ;;\n    esac\n}\n\n";
    fl_buffer_puts(out, "# Written by `floodline completion bash`.\n\n"
                        "_floodline_command() {\n    case $1 in\n");
    for (size_t i = 0; i < count; i++)
        put_command(out, &commands[i]);
    fl_buffer_printf(out, "%s_floodline_value() {\n    case $1 in\n", end);
    for (size_t i = 1; i < count; i++)
        put_values(out, &commands[i]);
    fl_buffer_printf(out, "%s%s", end, driver);
}
