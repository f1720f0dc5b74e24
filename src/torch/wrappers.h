/* Takes over the Python types that wrap torch's C++ objects. */
#pragma once

#include "torch/cursor.h"

void hs_torch_extend_python(struct hs_torch *torch);
