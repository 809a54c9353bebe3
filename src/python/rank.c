/* Tells the recorder which rank torch.distributed has made of this process. */
#include "python/interpreter.h"
#include "python/module.h"
#include "recording/ring.h"

static PyObject *report_rank(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct fl_rank_report report;
    if (!PyArg_ParseTuple(arguments, "II", &report.rank, &report.world_size))
        return NULL;
    fl_probe->report(FL_TOPIC_RANK, &report, sizeof report, 0);
    return fl_none();
}

int fl_add_rank(PyObject *module)
{
    static PyMethodDef functions[] = {
        { "report_rank", report_rank, METH_VARARGS, "Takes the rank and the world's size." },
        { 0 },
    };
    return PyModule_AddFunctions(module, functions);
}
