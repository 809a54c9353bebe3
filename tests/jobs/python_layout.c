/* Checks the table of offsets against the headers of the Python that this is compiled with. */
#undef Py_LIMITED_API
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#include <internal/pycore_stackref.h>
#endif

#include "unwind/python_layout.h"

static int failures;

static void check(const char *name, long ours, long truth)
{
    if (ours != truth)
        failures += fprintf(stderr, "%s is %ld, not %ld\n", name, truth, ours) > 0;
}

#define EQUAL(ours, truth) check(#ours, (long)(ours), (long)(truth))
#define AT(ours, type, field) EQUAL(ours, offsetof(type, field))
#define SAME_PLACE(ours, our_field, type, field) AT(offsetof(struct ours, our_field), type, field)

static void check_runtime(const struct fl_python_layout *layout)
{
#if PY_MINOR_VERSION >= 13
    EQUAL(layout->roots.interpreters, -1);
    AT(0, _PyRuntimeState, debug_offsets.cookie);
    SAME_PLACE(fl_python_preface, free_threaded, _Py_DebugOffsets, free_threaded);
    SAME_PLACE(fl_python_preface, finalizing, _Py_DebugOffsets, runtime_state.finalizing);
    SAME_PLACE(fl_python_preface, interpreters, _Py_DebugOffsets, runtime_state.interpreters_head);
    SAME_PLACE(fl_python_preface, next, _Py_DebugOffsets, interpreter_state.next);
    SAME_PLACE(fl_python_preface, threads, _Py_DebugOffsets, interpreter_state.threads_head);
#else
    AT(layout->roots.finalizing, _PyRuntimeState, _finalizing);
    AT(layout->roots.interpreters, _PyRuntimeState, interpreters.head);
    AT(layout->roots.next, PyInterpreterState, next);
#if PY_MINOR_VERSION >= 11
    AT(layout->roots.threads, PyInterpreterState, threads.head);
#else
    AT(layout->roots.threads, PyInterpreterState, tstate_head);
#endif
#endif
    AT(offsetof(_PyRuntimeState, interpreters.head) + layout->main_thread, _PyRuntimeState,
       main_thread);
}

static void check_thread(const struct fl_python_layout *layout)
{
    AT(FL_NEXT_THREAD_OFFSET, PyThreadState, next);
    AT(FL_INTERPRETER_OFFSET, PyThreadState, interp);
    AT(layout->thread.pthread, PyThreadState, thread_id);
#if PY_MINOR_VERSION >= 11
    AT(layout->thread.tid, PyThreadState, native_thread_id);
#else
    EQUAL(layout->thread.tid, -1);
#endif
#if PY_MINOR_VERSION >= 13
    AT(layout->thread.frame, PyThreadState, current_frame);
    EQUAL(layout->thread.frame_within, -1);
#elif PY_MINOR_VERSION >= 11
    AT(layout->thread.frame, PyThreadState, cframe);
    AT(layout->thread.frame_within, _PyCFrame, current_frame);
#else
    AT(layout->thread.frame, PyThreadState, frame);
    EQUAL(layout->thread.frame_within, -1);
#endif
}

static void check_frame(const struct fl_python_layout *layout)
{
#if PY_MINOR_VERSION >= 11
    AT(layout->frame.data, PyFrameObject, f_frame);
    AT(layout->frame.previous, _PyInterpreterFrame, previous);
    AT(layout->frame.owner, _PyInterpreterFrame, owner);
    AT(layout->frame.variables, _PyInterpreterFrame, localsplus);
    EQUAL(layout->frame.state, -1);
    EQUAL(FL_OWNED_BY_GENERATOR, FRAME_OWNED_BY_GENERATOR);
    EQUAL(FL_OWNED_BY_SHIM, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#if PY_MINOR_VERSION >= 13
    AT(layout->frame.code, _PyInterpreterFrame, f_executable);
    AT(layout->frame.instruction, _PyInterpreterFrame, instr_ptr);
#else
    AT(layout->frame.code, _PyInterpreterFrame, f_code);
    AT(layout->frame.instruction, _PyInterpreterFrame, prev_instr);
#endif
#else
    EQUAL(layout->frame.data & layout->frame.owner, -1);
    AT(layout->frame.code, PyFrameObject, f_code);
    AT(layout->frame.previous, PyFrameObject, f_back);
    AT(layout->frame.instruction, PyFrameObject, f_lasti);
    AT(layout->frame.variables, PyFrameObject, f_localsplus);
#if PY_MINOR_VERSION == 10
    AT(layout->frame.state, PyFrameObject, f_state);
    EQUAL(FL_FRAME_EXECUTING, FRAME_EXECUTING);
#else
    AT(layout->frame.state, PyFrameObject, f_executing);
#endif
#endif
#if PY_MINOR_VERSION >= 14
    EQUAL(Py_TAG_BITS | FL_REFERENCE_TAGS, FL_REFERENCE_TAGS);
#endif
}

static void check_code(const struct fl_python_layout *layout)
{
    AT(layout->code.first_line, PyCodeObject, co_firstlineno);
    AT(layout->code.file, PyCodeObject, co_filename);
    AT(layout->code.name, PyCodeObject, co_name);
#if PY_MINOR_VERSION >= 10
    AT(layout->code.lines, PyCodeObject, co_linetable);
#else
    AT(layout->code.lines, PyCodeObject, co_lnotab);
#endif
#if PY_MINOR_VERSION >= 11
    AT(layout->code.first_traceable, PyCodeObject, _co_firsttraceable);
    AT(layout->code.instructions, PyCodeObject, co_code_adaptive);
#else
    EQUAL(layout->code.first_traceable & layout->code.instructions, -1);
#endif
#if PY_MINOR_VERSION >= 12
    AT(layout->code.serial, PyCodeObject, co_version);
#else
    EQUAL(layout->code.serial, -1);
#endif
}

#define STATE_WITH(bits)                                                                           \
    ((const unsigned char *)&(PyASCIIObject){ .state.bits = 1 })[FL_TEXT_STATE_OFFSET]

static void check_objects(const struct fl_python_layout *layout)
{
    AT(FL_TYPE_OFFSET, PyObject, ob_type);
    AT(FL_TYPE_NAME_OFFSET, PyTypeObject, tp_name);
    AT(FL_DEALLOCATOR_OFFSET, PyTypeObject, tp_dealloc);
    AT(FL_FREE_OFFSET, PyTypeObject, tp_free);
    EQUAL(FL_LARGEST_TYPE >= sizeof(PyTypeObject), true);
    AT(FL_LENGTH_OFFSET, PyVarObject, ob_size);
    AT(FL_LENGTH_OFFSET, PyASCIIObject, length);
    AT(FL_BYTES_OFFSET, PyBytesObject, ob_sval);
    AT(FL_REFERENT_OFFSET, PyCellObject, ob_ref);
    AT(FL_REFERENT_OFFSET, PyWeakReference, wr_object);
    EQUAL(layout->text.ascii, sizeof(PyASCIIObject));
    EQUAL(layout->text.other, sizeof(PyCompactUnicodeObject));
    AT(layout->text.other, PyUnicodeObject, data);
    EQUAL(1 << FL_TEXT_WIDTH_SHIFT, STATE_WITH(kind));
    EQUAL(FL_TEXT_COMPACT, STATE_WITH(compact));
    EQUAL(FL_TEXT_ASCII, STATE_WITH(ascii));
}

static void check_dicts(void)
{
    AT(FL_DICT_KEYS_OFFSET, PyDictObject, ma_keys);
    AT(FL_DICT_VALUES_OFFSET, PyDictObject, ma_values);
#if PY_MINOR_VERSION >= 14
    AT(FL_DICT_WATCHERS_OFFSET, PyDictObject, _ma_watcher_tag);
#else
    AT(FL_DICT_WATCHERS_OFFSET, PyDictObject, ma_version_tag);
#endif
#if PY_MINOR_VERSION >= 11
    AT(0, PyDictKeysObject, dk_refcnt);
    AT(FL_KEYS_SIZE_OFFSET, PyDictKeysObject, dk_log2_size);
    PyDictKeysObject keys = { .dk_log2_size = 4, .dk_log2_index_bytes = 3, .dk_kind = 1 };
    PyDictKeysObject *changed = &keys;
    EQUAL((char *)DK_UNICODE_ENTRIES(changed) - keys.dk_indices, FL_LEAST_KEYS);
#endif
}

static void check_allocators(void)
{
    EQUAL(FL_DOMAIN_BUFFERS, PYMEM_DOMAIN_MEM);
    EQUAL(FL_DOMAIN_OBJECTS, PYMEM_DOMAIN_OBJ);
    EQUAL(sizeof(struct fl_python_allocator), sizeof(PyMemAllocatorEx));
    SAME_PLACE(fl_python_allocator, malloc, PyMemAllocatorEx, malloc);
    SAME_PLACE(fl_python_allocator, calloc, PyMemAllocatorEx, calloc);
    SAME_PLACE(fl_python_allocator, realloc, PyMemAllocatorEx, realloc);
    EQUAL(sizeof(struct fl_python_arena_allocator), sizeof(PyObjectArenaAllocator));
    SAME_PLACE(fl_python_arena_allocator, alloc, PyObjectArenaAllocator, alloc);
    SAME_PLACE(fl_python_arena_allocator, free, PyObjectArenaAllocator, free);
}

int main(void)
{
    const struct fl_python_layout *layout = fl_python_layout_of(PY_MINOR_VERSION);
    if (!layout)
        return fputs("the table lacks this version\n", stderr), 1;
    check_runtime(layout);
    check_thread(layout);
    check_frame(layout);
    check_code(layout);
    check_objects(layout);
    check_dicts();
    check_allocators();
    return failures;
}
