/* Finds a module's file and its separate debug file on this machine, and only the right ones. */
#ifndef FL_SYMBOLS_FILES_H
#define FL_SYMBOLS_FILES_H
#include "symbols/elf_file.h"

/* Either file's `fd` is -1 if it was not found. `debug` is looked for only if `module` has no
 * lines.
 */
void fl_find_module_files(const struct fl_naming_request *request, struct fl_elf_file *module,
                          struct fl_elf_file *debug);
#endif
