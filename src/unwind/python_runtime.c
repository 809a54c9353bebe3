#include "unwind/python_runtime.h"

#include <errno.h>
#include <string.h>

enum {
    RELEASE_CANDIDATE = 0xc, /* the layout is settled from here on */
    LARGEST_STRUCTURE = 1 << 24,
};

/* Builds that export one of these lay out their objects in another way. */
static const char *const other_builds[] = {
    "_Py_NegativeRefcount",      /* debug */
    "PyModule_Create2TraceRefs", /* with a list of all objects */
    "_Py_DecRefShared",          /* free-threaded */
};

/* 0 if it is none that we could know. */
static int minor_version(const struct fl_space *space, const struct fl_exports *exports)
{
    uint64_t version, address = fl_exports_find(space, exports, "Py_Version").address;
    if (address) {
        bool settled = space->read(space->context, address, &version, sizeof version) &&
                       version >> 24 == 3 && (version >> 4 & 0xf) >= RELEASE_CANDIDATE;
        return settled ? (int)(version >> 16 & 0xff) : 0;
    }
    /* Before 3.11, each is known by a function that it added. */
    if (fl_exports_find(space, exports, "PyType_GetName").address)
        return 0;
    if (fl_exports_find(space, exports, "PyIter_Send").address)
        return 10;
    return fl_exports_find(space, exports, "PyFrame_GetBack").address ? 9 : 0;
}

static int read_roots(const struct fl_space *space, struct fl_python_runtime *runtime)
{
    struct fl_python_preface preface;
    if (!space->read(space->context, runtime->address, &preface, sizeof preface))
        return -ENOENT;
    /* The loader has not yet mapped this part of the file, if the cookie is missing. */
    if (memcmp(preface.cookie, "xdebugpy", sizeof preface.cookie) != 0)
        return -ENOENT;
    if (preface.free_threaded || (preface.finalizing | preface.interpreters | preface.next |
                                  preface.threads) >= LARGEST_STRUCTURE)
        return -ENOTSUP;
    runtime->layout.roots =
        (struct fl_python_roots){ (int)preface.finalizing, (int)preface.interpreters,
                                  (int)preface.next, (int)preface.threads };
    return 0;
}

int fl_python_recognise(const struct fl_space *space, uint64_t header,
                        struct fl_python_runtime *runtime)
{
    const struct fl_exports *exports = &runtime->exports;
    if (!fl_exports_open(space, header, &runtime->exports))
        return -ENOENT;
    runtime->loop = fl_exports_find(space, exports, "_PyEval_EvalFrameDefault");
    if (!runtime->loop.address)
        return -ENOENT;
    runtime->address = fl_exports_find(space, exports, "_PyRuntime").address;
    const struct fl_python_layout *layout = fl_python_layout_of(minor_version(space, exports));
    if (!runtime->address || !layout)
        return -ENOTSUP;
    for (size_t i = 0; i < FL_COUNT(other_builds); i++)
        if (fl_exports_find(space, exports, other_builds[i]).address)
            return -ENOTSUP;
    runtime->layout = *layout;
    return layout->roots.interpreters < 0 ? read_roots(space, runtime) : 0;
}
