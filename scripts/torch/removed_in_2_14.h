// Torch 2.14 has no tch of its own. The one for 2.13 compiles once these are declared again.
#pragma once

#include <ATen/core/Tensor.h>

namespace torch {

#define TCHN_REMOVED(name, ...)                                                                    \
    template <typename... Arguments>                                                               \
    __VA_ARGS__ name(Arguments&&...) {                                                             \
        TORCH_CHECK(false, #name " was removed in torch 2.14");                                    \
    }

TCHN_REMOVED(cholesky, at::Tensor)
TCHN_REMOVED(cholesky_out, at::Tensor)
TCHN_REMOVED(qr, std::tuple<at::Tensor, at::Tensor>)
TCHN_REMOVED(qr_out, std::tuple<at::Tensor, at::Tensor>)

#undef TCHN_REMOVED

} // namespace torch
