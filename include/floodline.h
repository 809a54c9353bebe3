/* The public C API of floodline. Link with -lfloodline. */
#ifndef FLOODLINE_H
#define FLOODLINE_H

#define FLOODLINE_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* The version of the library in use, such as "1.2.3". The string is static. */
FLOODLINE_API const char *floodline_version(void);

#ifdef __cplusplus
}
#endif
#endif
