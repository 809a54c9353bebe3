#include "cli/watch.h"

#include <limits.h>

const struct fl_option fl_pid_option = {
    .name = "pid",
    .type = FL_OPTION_INTEGER,
    .placeholder = "PID",
    .least = 1,
    .most = INT_MAX,
    .help = "Watch this running process and its descendants",
};

const struct fl_option fl_recording_option = {
    .name = "recording",
    .type = FL_OPTION_TEXT,
    .placeholder = "DIR",
    .help = "Keep floodline's own recording, in this folder",
};

const struct fl_option fl_device_option = {
    .name = "device",
    .type = FL_OPTION_INTEGER,
    .placeholder = "N",
    .most = INT_MAX,
    .help = "The GPU, as CUDA_VISIBLE_DEVICES makes a job count them (default the first)",
};
