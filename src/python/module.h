/* The parts of floodline._native. Each adds its names to the module: 0, or -1 with an exception. */
#ifndef FL_PYTHON_MODULE_H
#define FL_PYTHON_MODULE_H
#include <Python.h>

#include "probe/probe.h"

/* Set before any part is added. */
extern const struct fl_probe *fl_probe;
#endif
