/* Every macro, in the C and C++ that all standards share. Exits with 0 if each argument was
 * evaluated once, or never if the macros are disabled. */
#include <floodline.h>

#ifdef FLOODLINE_DISABLE
#define CALLS 0
#else
#define CALLS 4
#endif

static int calls;

static const char *counted(void)
{
    calls++;
    return "counted";
}

static inline __attribute__((always_inline)) void use(const char *name, double value)
{
    const char *text = "only for a mark";
    FLOODLINE_SCOPE(name);
    FLOODLINE_SCOPE("a literal name");
    floodline_counter("value", value);
    floodline_begin(name);
#ifdef __cplusplus
    ::floodline_mark(text);
#else
    floodline_mark(text);
#endif
    floodline_end();
}

int main(void)
{
    FLOODLINE_SCOPE(counted());
    if (calls)
        floodline_begin(counted());
    else
        floodline_end();
    use(__func__, 1);
    use("other", 2);
    floodline_counter("calls", ++calls);
    floodline_mark(counted());
    floodline_end();
    return calls == CALLS ? floodline_version()[0] == 0 : 1;
}
