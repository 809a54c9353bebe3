/* How the hosts of --hosts fared. */
#ifndef FL_NODE_FORMS_H
#define FL_NODE_FORMS_H
#include "base/json.h"
#include "recording/reader.h"

void fl_remote_nodes_json(struct fl_json *json, const struct fl_run_info *run);
#endif
