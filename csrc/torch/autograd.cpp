// Gradients of deltas and distances. The first backward is one fused operator; its own backward is
// made of torch's operators, so it can be differentiated any number of times.
#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/custom_function.h>

#include "abi/guarded.h"
#include "autograd.h"

namespace tchn {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::Function;
using torch::autograd::variable_list;
using MaybeTensor = std::optional<Tensor>;

// A list, as the backward needs it. `shifts` is needed only for the cell's gradient.
struct PairList {
    Tensor pairs, deltas, distances, status, shifts;
};

std::tuple<Tensor, Tensor>
pair_gradients_autograd(const MaybeTensor& grad_deltas, const MaybeTensor& grad_distances,
                        const Tensor& pairs, const Tensor& deltas, const Tensor& distances,
                        const Tensor& status, const MaybeTensor& shifts, const MaybeTensor& batch,
                        c10::SymInt atoms, c10::SymInt cells);
Tensor checked_autograd(const Tensor& value, const Tensor& status);

template <typename Signature>
auto find_operator(const char* name) {
    return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

const auto& pair_gradients() {
    static const auto op =
        find_operator<decltype(pair_gradients_autograd)>("tch_neighbors::pair_gradients");
    return op;
}

MaybeTensor maybe(const Tensor& tensor) {
    return tensor.defined() ? tensor : MaybeTensor();
}

// Joins a matrix's rows into one run of slots, whose last axis is `last`. A list stays as it is.
MaybeTensor flat(const Tensor& tensor, int64_t last) {
    return tensor.defined() ? tensor.flatten(0, last) : MaybeTensor();
}

// Hides tensors from `apply`, which would take them for inputs.
struct Constants {
    PairList list;
    Tensor batch;
};

struct Attach : Function<Attach> {
    static variable_list forward(AutogradContext* context, const Tensor& positions,
                                 const MaybeTensor& cell, const Constants& constants) {
        const PairList& list = constants.list;
        context->set_materialize_grads(false);
        context->save_for_backward(
            {list.pairs, list.deltas, list.distances, list.status, list.shifts, constants.batch});
        context->saved_data["atoms"] = positions.sym_size(0);
        if (cell) {
            context->saved_data["cells"] = cell->dim() == 3 ? cell->sym_size(0) : c10::SymInt(1);
            context->saved_data["cell_device"] = cell->device();
        }
        return {list.deltas, list.distances};
    }

    static variable_list backward(AutogradContext* context, variable_list grads) {
        const variable_list saved = context->get_saved_variables();
        auto& data = context->saved_data;
        const bool for_cell = data.count("cells") && context->needs_input_grad(1);
        auto [positions, cells] = pair_gradients().call(
            flat(grads[0], -2), flat(grads[1], -1), saved[0].flatten(1), *flat(saved[1], -2),
            *flat(saved[2], -1), saved[3], flat(saved[4], -2), maybe(saved[5]),
            data["atoms"].toSymInt(), for_cell ? data["cells"].toSymInt() : c10::SymInt(0));
        // The engine itself casts to the input's dtype, and sums [1, 3, 3] to [3, 3].
        return {positions, for_cell ? cells.to(data["cell_device"].toDevice()) : Tensor(), {}};
    }
};

// How each delta moves when the positions and cells move by the given amounts.
Tensor move_deltas(const Tensor& positions, const Tensor& cells, const PairList& list,
                   const Tensor& batch) {
    const Tensor i = list.pairs.select(0, 0), j = list.pairs.select(0, 1);
    Tensor moved = positions.defined() ? positions.index_select(0, j) - positions.index_select(0, i)
                                       : at::zeros_like(list.deltas);
    if (cells.defined()) {
        // The batch of a failed search may be out of range.
        const Tensor own =
            batch.defined()
                ? cells.index_select(0, batch.index_select(0, i).clamp(0, cells.sym_size(0) - 1))
                : cells;
        moved = moved + (list.shifts.unsqueeze(2) * own).sum(1);
    }
    return moved + at::where(list.status.select(0, 0) != 0, NAN, 0.0);
}

struct PairGradients : Function<PairGradients> {
    static variable_list forward(AutogradContext* context, const MaybeTensor& grad_deltas,
                                 const MaybeTensor& grad_distances, const Tensor& deltas,
                                 const Tensor& distances, const Constants& constants,
                                 c10::SymInt atoms, c10::SymInt cells) {
        const PairList& list = constants.list;
        context->set_materialize_grads(false);
        context->save_for_backward({list.pairs, deltas, distances, list.status, list.shifts,
                                    constants.batch, grad_distances.value_or(Tensor())});
        context->saved_data["has_grad_deltas"] = grad_deltas.has_value();
        context->saved_data["has_cells"] = list.shifts.defined() && cells != 0;
        const at::AutoDispatchBelowADInplaceOrView below;
        auto [positions, cell_sums] = pair_gradients().call(
            grad_deltas, grad_distances, list.pairs, deltas, distances, list.status,
            maybe(list.shifts), maybe(constants.batch), std::move(atoms), std::move(cells));
        return {positions, cell_sums};
    }

    static variable_list backward(AutogradContext* context, variable_list grads) {
        const variable_list saved = context->get_saved_variables();
        const PairList list = {saved[0], saved[1], saved[2], saved[3], saved[4]};
        const Tensor cells = context->saved_data["has_cells"].toBool() ? grads[1] : Tensor();
        const Tensor moved = move_deltas(grads[0], cells, list, saved[5]);
        variable_list result(7);
        if (context->saved_data["has_grad_deltas"].toBool())
            result[0] = moved;
        if (const Tensor& outer = saved[6]; outer.defined()) {
            // Coincident atoms have no direction, and get zero.
            const Tensor coincident = list.distances == 0;
            const Tensor inverse =
                list.distances.masked_fill(coincident, 1).reciprocal().masked_fill(coincident, 0);
            const Tensor stretch = (moved * list.deltas).sum(1) * inverse;
            result[1] = stretch;
            result[2] = moved * (outer * inverse).unsqueeze(1);
            result[3] = -stretch * outer * inverse;
        }
        return result;
    }
};

struct Checked : Function<Checked> {
    static Tensor forward(AutogradContext*, const Tensor& value, const Tensor& status) {
        static const auto op = find_operator<decltype(checked_autograd)>("tch_neighbors::checked");
        const at::AutoDispatchBelowADInplaceOrView below;
        return op.call(value, status);
    }

    static variable_list backward(AutogradContext*, variable_list grads) { return {grads[0], {}}; }
};

bool wants_gradient(const Tensor& tensor) {
    if (!tensor.defined())
        return false;
    TORCH_CHECK_NOT_IMPLEMENTED(!tensor._fw_grad(0).defined(),
                                "tch_neighbors has no forward-mode derivative");
    return tensor.requires_grad() && c10::GradMode::is_enabled();
}

void attach(const Tensor& positions, const Tensor& cell, const Tensor& batch, PairList& list) {
    const bool for_cell = wants_gradient(cell);
    if (!wants_gradient(positions) && !for_cell)
        return;
    Constants constants = {list, for_cell && cell.dim() == 3 ? batch : Tensor()};
    if (!for_cell)
        constants.list.shifts = Tensor();
    const variable_list attached =
        Attach::apply(positions, for_cell ? cell : MaybeTensor(), constants);
    list.deltas = attached[0];
    list.distances = attached[1];
}

std::tuple<Tensor, Tensor>
pair_gradients_autograd(const MaybeTensor& grad_deltas, const MaybeTensor& grad_distances,
                        const Tensor& pairs, const Tensor& deltas, const Tensor& distances,
                        const Tensor& status, const MaybeTensor& shifts, const MaybeTensor& batch,
                        c10::SymInt atoms, c10::SymInt cells) {
    const Constants constants = {{pairs, {}, {}, status, shifts.value_or(Tensor())},
                                 batch.value_or(Tensor())};
    const variable_list sums = PairGradients::apply(grad_deltas, grad_distances, deltas, distances,
                                                    constants, std::move(atoms), std::move(cells));
    return {sums[0], sums[1]};
}

Tensor checked_autograd(const Tensor& value, const Tensor& status) {
    return Checked::apply(value, status);
}

struct SearchAutograd : c10::OperatorKernel {
    // Counted from the top of the stack.
    ptrdiff_t positions_at, cell_at, batch_at, shifts_at;

    explicit SearchAutograd(const c10::FunctionSchema& schema) {
        const auto place = [&](const char* name) {
            return schema.argumentIndexWithName(name).value() - std::ssize(schema.arguments());
        };
        positions_at = place("positions"), cell_at = place("cell");
        batch_at = place("batch"), shifts_at = place("shifts");
    }

    void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                    torch::jit::Stack* stack) {
        const auto top = stack->end();
        const auto tensor = [&](ptrdiff_t at) {
            return top[at].isTensor() ? top[at].toTensor() : Tensor();
        };
        const Tensor positions = tensor(positions_at), cell = tensor(cell_at);
        const Tensor batch = tensor(batch_at);
        const bool shifts_asked = top[shifts_at].toBool(), for_cell = wants_gradient(cell);
        if (for_cell)
            top[shifts_at] = true;
        {
            const at::AutoDispatchBelowADInplaceOrView below;
            op.redispatchBoxed(keys & c10::after_autograd_keyset, stack);
        }
        if (!for_cell && !wants_gradient(positions))
            return;
        std::vector<Tensor> results = stack->back().toTensorVector();
        PairList list = {results[PAIRS_RESULT], results[DELTAS_RESULT], results[DISTANCES_RESULT],
                         results[STATUS_RESULT], for_cell ? results[SHIFTS_RESULT] : Tensor()};
        attach(positions, cell, batch, list);
        results[DELTAS_RESULT] = list.deltas;
        results[DISTANCES_RESULT] = list.distances;
        if (for_cell && !shifts_asked)
            results.erase(results.begin() + SHIFTS_RESULT);
        stack->back() = std::move(results);
    }
};

} // namespace

torch::CppFunction autograd_kernel(Derivative derivative, const c10::FunctionSchema& schema) {
    switch (derivative) {
    case Derivative::Search:
        return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<SearchAutograd>(schema));
    case Derivative::Checked:
        return torch::CppFunction(TORCH_FN(checked_autograd));
    case Derivative::PairGradients:
        return torch::CppFunction(TORCH_FN(pair_gradients_autograd));
    default:
        return torch::CppFunction::makeFallthrough();
    }
}

Thrown tchn_attach(const Tensor* positions, const Tensor* cell, const Tensor* batch,
                   const Tensor* pairs, Tensor* deltas, Tensor* distances, const Tensor* status,
                   const Tensor* shifts) {
    return guarded([&] {
        const auto or_undefined = [](const Tensor* tensor) { return tensor ? *tensor : Tensor(); };
        PairList list = {*pairs, *deltas, *distances, *status, or_undefined(shifts)};
        attach(*positions, or_undefined(cell), or_undefined(batch), list);
        *deltas = list.deltas;
        *distances = list.distances;
    });
}

} // namespace tchn
