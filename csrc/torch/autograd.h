// The operators' autograd kernels.
#pragma once

#include <torch/library.h>

#include "abi/torch.h"

namespace tchn {

torch::CppFunction autograd_kernel(Derivative derivative, const c10::FunctionSchema& schema);

} // namespace tchn
