#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>

#include "analysis/blame.h"
#include "base/array.h"

#define PY(file, line, function)                                                                   \
    {                                                                                              \
        NULL,                                                                                      \
        {                                                                                          \
            function, file, line                                                                   \
        }                                                                                          \
    }
#define LINE(module, file, line, function)                                                         \
    {                                                                                              \
        module,                                                                                    \
        {                                                                                          \
            function, file, line                                                                   \
        }                                                                                          \
    }
#define SYMBOL(module, function)                                                                   \
    {                                                                                              \
        module,                                                                                    \
        {                                                                                          \
            function, "", 0                                                                        \
        }                                                                                          \
    }
#define STRIPPED(module)                                                                           \
    {                                                                                              \
        module,                                                                                    \
        {                                                                                          \
            NULL, NULL, 0                                                                          \
        }                                                                                          \
    }
#define STDLIB "/usr/lib/python3.11/"
#define SITE "/home/u/venv/lib/python3.12/site-packages/"
#define APP "/home/u/app"

struct call {
    const char *module;
    struct fl_location location;
};

struct built {
    struct fl_module modules[8];
    struct fl_frame frames[8];
    struct fl_stack stacks[8];
};

static const struct example {
    const char *name;
    bool is_users;
    struct call calls[8]; /* innermost first */
} examples[] = {
    { "train.py:8 in step",
      true,
      { SYMBOL(SITE "numpy/_core/_multiarray_umath.so", "PyDataMem_NEW"),
        PY(SITE "numpy/_core/numeric.py", 200, "ones"), PY(STDLIB "copy.py", 3, "deepcopy"),
        PY("/usr/lib/python3/dist-packages/yaml/x.py", 1, "load"),
        PY("/src/build/python/floodline/_decorate.py", 9, "wrapper"),
        PY("<frozen importlib._bootstrap>", 241, "_call"), PY("train.py", 8, "step"),
        PY("train.py", 30, "<module>") } },
    { "ext.c:12 in grow",
      true,
      { LINE("/home/u/ext.cpython-312-x86_64-linux-gnu.so", "/home/u/ext.c", 12, "grow"),
        PY("/home/u/job.py", 4, "f") } },
    { "job.py:4 in f", true, { SYMBOL("/home/u/ext.so", "grow"), PY("/home/u/job.py", 4, "f") } },
    { "job.py:4 in f",
      true,
      { LINE("/home/u/cpython/python", "/home/u/cpython/Objects/listobject.c", 70, "list_resize"),
        LINE("/home/u/cpython/build/lib.linux-x86_64-3.12/_json.cpython-312.so",
             "/home/u/cpython/Modules/_json.c", 7, "scan"),
        PY("/home/u/cpython/Lib/json/decoder.py", 9, "decode"), PY("/home/u/job.py", 4, "f") } },
    { "script.py:4 in f",
      true,
      { LINE(APP, "/src/Objects/obmalloc.c", 70, "PyMem_Realloc"),
        LINE(APP, "/src/Objects/listobject.c", 70, "list_resize"), PY("script.py", 4, "f") } },
    { "job.py:4 in f",
      true,
      { LINE("/opt/miniconda3/envs/a/lib/libgeos.so", "/work/geos.cpp", 5, "make"),
        PY("/home/u/job.py", 4, "f") } },
    { "solver.cpp:40 in solve",
      true,
      { SYMBOL("/home/u/gcc/lib64/libstdc++.so.6", "operator new"),
        LINE(APP, "/opt/gcc/include/c++/13/bits/stl_vector.h", 1, "std::vector::resize"),
        LINE(APP, "/home/u/eigen/Eigen/src/Core/Matrix.h", 1, "Matrix"),
        LINE(APP, "/home/u/boost_1_80/boost/any.hpp", 1, "any"),
        LINE(APP, "/home/u/ext/pybind11/include/pybind11/numpy.h", 1, "array"),
        LINE(APP, "/home/u/solver.cpp", 40, "solve") } },
    { "mesh.f90:7 in refine",
      true,
      { LINE("/home/u/gcc/lib/libgfortran.so.5", "/b/runtime/memory.c", 1, "xmalloc"),
        LINE("/home/u/libcells.so", "/home/u/Modules/mesh.f90", 7, "refine") } },
    { "core::Mesh::load (app)",
      true,
      { SYMBOL(APP, "std::vector::_M_realloc_insert"), SYMBOL(APP, "Eigen::Matrix::resize"),
        SYMBOL(APP, "core::Mesh::load"), SYMBOL(APP, "main") } },
    { "app+0x1001", true, { SYMBOL("/lib/libc.so.6", "strdup"), STRIPPED(APP), STRIPPED(APP) } },
    { "sort+0x1001",
      false,
      { SYMBOL("/lib/libc.so.6", "strdup"), STRIPPED("/usr/bin/sort"),
        SYMBOL("/lib/libc.so.6", "__libc_start_main") } },
    { "data.py:5 in load",
      false,
      { PY(SITE "numpy/lib/npyio.py", 1, "load"), PY(SITE "soundfile.py", 2, "read"),
        PY(SITE "tool/data.py", 5, "load"), PY(SITE "tool/cli.py", 9, "main"),
        PY(SITE "click/core.py", 1, "__call__"), PY("/home/u/venv/bin/tool", 8, "<module>") } },
    { "tool/__main__.py:3 in <module>",
      false,
      { PY(STDLIB "json/decoder.py", 1, "decode"), PY(SITE "tool/__main__.py", 3, "<module>"),
        PY("<frozen runpy>", 88, "_run_code") } },
    { "report:8 in <module>",
      true,
      { PY(SITE "numpy/lib/npyio.py", 1, "load"), PY("/home/u/bin/report", 8, "<module>") } },
    { "connection.py:250 in recv",
      false,
      { PY(STDLIB "multiprocessing/connection.py", 250, "recv"),
        PY(STDLIB "multiprocessing/spawn.py", 122, "spawn_main"), PY("<string>", 1, "<module>") } },
    { "<frozen site>:186 in addpackage",
      false,
      { PY("<string>", 2, "<module>"), PY("<frozen site>", 186, "addpackage") } },
    { "<string>:3 in work",
      true,
      { PY("<string>", 4, "__init__"), PY(STDLIB "copy.py", 1, "copy"), PY("<string>", 3, "work"),
        PY(STDLIB "threading.py", 1, "run") } },
    { "model.py:20 in forward",
      true,
      { PY("<eval_with_key>.3", 6, "forward"), PY("/tmp/torchinductor_u/ab/cab.py", 60, "call"),
        PY("<string>", 1, "<lambda>"), PY("/home/u/model.py", 20, "forward") } },
    { "<ipython-input-3-abc>:2 in <module>",
      true,
      { PY("<ipython-input-3-abc>", 2, "<module>"), PY(SITE "IPython/core/x.py", 1, "run_code") } },
    { "<cell>:2 in <module>",
      true,
      { PY("/tmp/ipykernel_9/771.py", 2, "<module>"), PY(SITE "ipykernel/x.py", 1, "run") } },
    { "a\\x1b.py:1 in f", true, { PY("a\x1b.py", 1, "f") } },
    { "an unknown place", false, { { 0 } } },
};

static const struct fl_stack *build(struct built *built, const struct call *calls, size_t most)
{
    const struct fl_stack *stack = NULL;
    for (size_t i = most; i--;) {
        const struct call *call = &calls[i];
        if (!call->module && !call->location.file)
            continue;
        built->modules[i] = (struct fl_module){ call->module, "" };
        built->frames[i] = (struct fl_frame){ call->module ? &built->modules[i] : NULL, 0x1000 + i,
                                              &call->location, call->location.file != NULL };
        built->stacks[i] = (struct fl_stack){ stack, &built->frames[i], i, NULL };
        stack = &built->stacks[i];
    }
    return stack;
}

static void the_users_innermost_frame_is_blamed(void **state)
{
    (void)state;
    for (size_t i = 0; i < FL_COUNT(examples); i++) {
        struct built built;
        struct fl_buffer name = { 0 };
        struct fl_place place = fl_blame(build(&built, examples[i].calls, 8));
        fl_name_place(&name, &place);
        assert_string_equal(fl_buffer_text(&name), examples[i].name);
        assert_int_equal(place.is_users, examples[i].is_users);
        fl_buffer_free(&name);
    }
}

static void places_are_equal_by_line_or_else_by_function(void **state)
{
    (void)state;
    static const struct {
        int group;
        struct call call;
    } places[] = {
        { 0, PY("a.py", 1, "f") },
        { 0, PY("a.py", 1, "<listcomp>") },
        { 1, PY("a.py", 2, "f") },
        { 2, PY("b/a.py", 1, "f") },
        { 3, LINE(APP, "a.c", 1, "f") },
        { 3, LINE("/home/u/lib.so", "a.c", 1, "f") },
        { 4, SYMBOL(APP, "f") },
        { 5, SYMBOL("/home/u/lib.so", "f") },
        { 6, STRIPPED(APP) },
        { 7, { 0 } },
    };
    for (size_t i = 0; i < FL_COUNT(places); i++) {
        for (size_t j = 0; j < FL_COUNT(places); j++) {
            struct built built[2];
            struct fl_place a = fl_blame(build(&built[0], &places[i].call, 1));
            struct fl_place b = fl_blame(build(&built[1], &places[j].call, 1));
            assert_int_equal(fl_place_compare(&a, &b) == 0, places[i].group == places[j].group);
            assert_int_equal(fl_place_compare(&a, &b) < 0, fl_place_compare(&b, &a) > 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_users_innermost_frame_is_blamed),
        cmocka_unit_test(places_are_equal_by_line_or_else_by_function),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
