/* The NVTX tool that turns ranges into scopes. */
#include "probe/probe.h"
