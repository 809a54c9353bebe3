/* The process that names native frames. docs/symbols.md explains it. */
#ifndef FL_NAMER_H
#define FL_NAMER_H

/* Answers requests until the socket closes. `package` is as for fl_libdw_load. */
void fl_namer_serve(int socket, const char *package);
#endif
