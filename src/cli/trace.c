#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/run.h"
#include "cli/trace_options.h"
#include "launch/interpreters.h"

static const struct fl_option module = {
    .name = "module",
    .letter = 'm',
    .type = FL_OPTION_TEXT,
    .placeholder = "MODULE",
    .ends_options = true,
    .help = "Run this module, as python -m does, in place of a script",
};

static const struct fl_option python = {
    .name = "python",
    .type = FL_OPTION_TEXT,
    .placeholder = "PATH",
    .help = "The interpreter (default the active environment's, then that of the environment "
            "floodline is installed in, then the first on PATH)",
};

static int trace(const struct fl_arguments *arguments)
{
    const char *module_name = fl_option_value(arguments, &module).text;
    const char *script = module_name ? NULL : arguments->operands[0];
    if (!module_name && !script)
        return fl_bad_usage(arguments->command,
                            &(struct fl_error){ "trace needs a script, or -m MODULE" });
    if (script && strcmp(script, "-") != 0 && access(script, R_OK) != 0) {
        fl_say("cannot read the script %s: %s", script, strerror(errno));
        if (strstr(script, "python") == script || strcmp(script, "torchrun") == 0)
            fl_say("to trace a whole command, use 'floodline run --trace -- COMMAND'");
        return FL_EXIT_ERROR;
    }

    const char **argv = calloc(arguments->operand_count + 4, sizeof *argv);
    if (!argv) {
        fl_say("out of memory");
        return FL_EXIT_ERROR;
    }
    char path[PATH_MAX];
    const char *interpreter = fl_option_value(arguments, &python).text;
    size_t count = 0;
    if (!interpreter)
        interpreter = fl_next_interpreter(&(int){ 0 }, path) ? path : "python3";
    argv[count++] = interpreter;
    if (module_name) {
        argv[count++] = "-m";
        argv[count++] = module_name;
    } else if (script[0] == '-' && script[1]) {
        argv[count++] = "--";
    }
    memcpy(argv + count, arguments->operands, arguments->operand_count * sizeof *argv);
    int status = fl_run_job(arguments, (char *const *)argv, true);
    free(argv);
    return status;
}

const struct fl_command fl_trace_command = {
    .name = "trace",
    .summary = "Record a Python script with every call as a scope",
    .usage = "[OPTIONS] {SCRIPT | -m MODULE} [ARGUMENTS]",
    .description =
        "Runs the script under plain Python and records it as run does, with each call of a Python "
        "function as a scope named [module.][Class.]function, in every thread and child. Calls "
        "made during an import are left out. Under an NVTX tool such as Nsight Systems, the calls "
        "are also its ranges. Everything after SCRIPT or MODULE belongs to the script.\n"
        "floodline ends as the script ended. It exits with 1 if the script cannot be read or the "
        "depth is negative.",
    .options = { FL_TRACE_OPTIONS, &module, &python, FL_RUN_OPTIONS },
    .last_old_option = &fl_debug_option,
    .examples = {
        { "Trace three levels of calls, then read the statistics",
          "floodline trace --depth 3 train.py --epochs 1 && floodline analyze" },
        { "Trace only your own package", "floodline trace --include mymodel -m mymodel.train" },
        { "Keep a long run's recording small",
          "floodline trace --exclude 'torch,*.<lambda>' --min-duration 1ms train.py" },
        { "See the calls in Nsight Systems", "nsys profile floodline trace train.py" },
    },
    .most_operands = SIZE_MAX,
    .takes_command_line = true,
    .function = trace,
};
