// Makes the vectors of `within` depend on those of the longer list, in both modes. Torch's own
// operators do the work, and so give every higher order.
#pragma once

#include <ATen/ATen.h>

#include "abi/torch.h"
#include "recording.h"

namespace tchn {

// One, or NaN after a failure.
inline Tensor soundness(const Tensor& status, const Tensor& like) {
    return at::ones({}, like.options()).masked_fill(status.select(0, 0) != 0, NAN);
}

// Padding has its origin in a row past the longer list's last.
inline Tensor zero_rows(const Tensor& like, c10::SymInt rows, const Tensor& soundness) {
    std::vector<c10::SymInt> sizes = like.sym_sizes().vec();
    sizes[0] = std::move(rows);
    // Not an expanded scalar: Inductor would keep its zero stride, and copy every row to one place.
    return at::zeros_symint(sizes, like.options()) * soundness;
}

struct Within : torch::autograd::Function<Within> {
    static variable_list backward(AutogradContext* context, variable_list grads) {
        const variable_list saved = context->get_saved_variables();
        const c10::SymInt slots = context->saved_data["slots"].toSymInt();
        for (Tensor& grad : grads) {
            if (!grad.defined())
                continue;
            const Tensor sound = soundness(saved[1], grad);
            grad = zero_rows(grad, slots + 1, sound)
                       .index_copy(0, saved[0], grad * sound)
                       .narrow_symint(0, 0, slots);
        }
        return grads;
    }
};

// `longer` and `shorter` each are deltas and distances.
inline void attach_within(at::TensorList longer, at::TensorList shorter, const Tensor& origins,
                          const Tensor& status) {
    Recording<Within> recording(longer, shorter);
    for (size_t place = 0; place < longer.size(); ++place) {
        if (const Tensor moved = tangent(longer[place]); moved.defined()) {
            const Tensor padding = zero_rows(moved, 1, soundness(status, moved));
            set_tangent(shorter[place], at::cat({moved, padding}).index_select(0, origins));
        }
    }
    if (!recording)
        return;
    recording.keep("slots", longer[0].sym_size(0));
    recording.finish({origins, status});
}

// The arguments start with a list's results, and end with `origins`.
inline void within_autograd(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                            torch::jit::Stack* stack) {
    const auto arguments = torch::jit::last(*stack, op.schema().arguments().size());
    const Tensor longer[] = {arguments[DELTAS_RESULT].toTensor(),
                             arguments[DISTANCES_RESULT].toTensor()};
    const bool origins_asked = stack->back().toBool();
    const bool is_differentiated =
        std::ranges::any_of(longer, wants_gradient) || std::ranges::any_of(longer, has_tangent);
    stack->back() = origins_asked || is_differentiated;
    {
        const at::AutoDispatchBelowADInplaceOrView below;
        op.redispatchBoxed(keys & c10::after_autograd_keyset, stack);
    }
    if (!is_differentiated)
        return;
    std::vector<Tensor> results = stack->back().toTensorVector();
    attach_within(longer, {results[DELTAS_RESULT], results[DISTANCES_RESULT]}, results.back(),
                  results[STATUS_RESULT]);
    if (!origins_asked)
        results.pop_back();
    stack->back() = std::move(results);
}

} // namespace tchn
