/* Every macro, in the C and C++ that all standards share. Exits with 0 if each argument was
 * evaluated once. */
#include <floodline.h>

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
    floodline_mark(text);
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
    floodline_end();
    return calls == 2 ? floodline_version()[0] == 0 : 1;
}
