#include "python/module.h"

const struct fl_probe *fl_probe;

static int add_parts(PyObject *module)
{
    fl_probe = floodline_probe();
    if (PyModule_AddStringConstant(module, "version", FLOODLINE_VERSION))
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
