/* Says why files were not read. */
#ifndef FL_UNREAD_H
#define FL_UNREAD_H
#include "inputs/found_files.h"
#include "inputs/gathering.h"
#include "inputs/inputs.h"

/* Whether the start of a file is all of it, and only white space. */
bool fl_is_blank(struct fl_bytes head);

/* These fill *error and return its code. The first is for a file that no importer recognises;
 * `failure` is its source's. The second is for operands in which nothing was found. */
int fl_refuse_file(const char *path, struct fl_bytes head, const char *failure,
                   const struct fl_importer *const *importers, struct fl_error *error);
int fl_refuse_all(const struct fl_inputs_request *request, const struct fl_found_files *found,
                  struct fl_error *error);

/* Notes what was passed over, if it was named or looks like data. */
void fl_note_unread(struct fl_gathering *gathering, const struct fl_found_files *found);
/* What a file is that floodline or Stormlog made of a run, and that cannot be read back; or NULL.
 */
const char *fl_name_product(struct fl_bytes head);
/* Whether it is one of those: the tables of `export --format json`. */
bool fl_is_exported_json(struct fl_bytes head);
#endif
