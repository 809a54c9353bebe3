#include "python/module.h"

#include "base/array.h"

const struct fl_probe *fl_probe;

static int (*const parts[])(PyObject *module) = {
    fl_add_state,    fl_add_signals,    fl_add_scope,     fl_add_scope_run,   fl_add_stage_call,
    fl_add_tally,    fl_add_rank,       fl_add_trace,     fl_add_phase,       fl_add_phase_import,
    fl_add_uncaught, fl_add_gpu_memory, fl_add_gpu_timer, fl_add_gpu_reports, fl_add_gpu_captures,
};

static int add_parts(PyObject *module)
{
    fl_probe = floodline_probe();
    if (PyModule_AddStringConstant(module, "version", FLOODLINE_VERSION))
        return -1;
    for (size_t i = 0; i < FL_COUNT(parts); i++)
        if (parts[i](module))
            return -1;
    return 0;
}

static PyModuleDef_Slot slots[] = { { Py_mod_exec, (void *)add_parts }, { 0, NULL } };
static PyModuleDef definition = { PyModuleDef_HEAD_INIT, .m_name = "floodline._native",
                                  .m_slots = slots };

__attribute__((visibility("default"))) PyObject *PyInit__native(void)
{
    return PyModuleDef_Init(&definition);
}
