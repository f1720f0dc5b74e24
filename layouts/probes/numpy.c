/* Compiled against a numpy's headers for its DWARF. numpy.roots says what is taken from it. */
#include <Python.h>

#include <numpy/ndarraytypes.h>
