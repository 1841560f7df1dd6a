// Makes deltas and distances depend on the positions and the cell, in both modes.
#include "autograd.h"

#include <ATen/SavedTensorHooks.h>
#include <ATen/SequenceNumber.h>
#include <torch/csrc/autograd/graph_task.h>

#include "abi/guarded.h"
#include "derivatives.h"
#include "within.h"

namespace tchn {
namespace {

// Joins a matrix's two axes of slots, which start at `first`. Batched gradients have no `flatten`.
Tensor joined(const Tensor& tensor, int64_t first = 0) {
    if (!tensor.defined())
        return tensor;
    std::vector<c10::SymInt> sizes = tensor.sym_sizes().vec();
    sizes[first] *= sizes[first + 1];
    sizes.erase(sizes.begin() + first + 1);
    return tensor.reshape_symint(sizes);
}

bool is_matrix(const Point& point) {
    return point.distances.dim() == 2;
}

Point as_list(const Point& at) {
    if (!is_matrix(at))
        return at;
    return {joined(at.pairs, 1),
            joined(at.deltas),
            joined(at.distances),
            at.status,
            joined(at.shifts),
            at.batch,
            at.atoms};
}

struct PairVectors : torch::autograd::Function<PairVectors> {
    static variable_list backward(AutogradContext* context, variable_list grads) {
        if (!grads[0].defined() && !grads[1].defined())
            return variable_list(2);
        Point at = Point::restore(context, context->get_saved_variables());
        if (is_matrix(at))
            at = as_list(at), grads = {joined(grads[0]), joined(grads[1])};
        if (!context->needs_input_grad(1))
            return {std::get<0>(at.pull_back(grads[0], grads[1], 0)), {}};
        const c10::IValue& systems = context->saved_data["systems"];
        const auto [positions, cells] =
            at.pull_back(grads[0], grads[1], systems.isNone() ? 1 : systems.toSymInt());
        // The engine casts to the input's dtype. It would also sum over one cell, but in a launch.
        const Tensor shaped = systems.isNone() ? cells.squeeze(0) : cells;
        return {positions, shaped.to(context->saved_data["cell_device"].toDevice())};
    }
};

bool is_differentiated(const Tensor& tensor) {
    return wants_gradient(tensor) || has_tangent(tensor);
}

// NNPOps says "no box" with an empty tensor.
bool is_differentiated_cell(const Tensor& cell) {
    return is_differentiated(cell) && cell.dim() >= 2 && cell.sym_size(-2) == 3;
}

// `point` is fresh from its operator. It needs neither `atoms` nor, for a given list, a status.
void attach(const Tensor& positions, Tensor cell, Point point) {
    if (!point.shifts.defined() || !is_differentiated_cell(cell))
        cell = point.shifts = Tensor();
    if (!cell.defined() && !is_differentiated(positions))
        return;
    const bool per_system = cell.defined() && cell.dim() == 3;
    if (!per_system)
        point.batch = Tensor();
    if (!point.status.defined())
        point.status = at::empty({0}, point.distances.options().dtype(at::kLong));
    point.atoms = positions.sym_size(0);

    Recording<PairVectors> recording({positions, cell}, {point.deltas, point.distances});
    if (has_tangent(positions) || has_tangent(cell)) {
        Tensor cells = tangent(cell);
        if (cells.defined())
            cells = (per_system ? cells : cells.unsqueeze(0)).to(positions.device());
        const Tangents motion = as_list(point).push_forward(tangent(positions), cells, {}, kMotion);
        set_tangent(point.deltas, motion[kMoved].view_symint(point.deltas.sym_sizes()));
        set_tangent(point.distances, motion[kStretched].view_symint(point.distances.sym_sizes()));
    }
    if (!recording)
        return;
    recording.keep("systems", per_system ? c10::IValue(cell.sym_size(0)) : c10::IValue());
    recording.keep("cell_device", (cell.defined() ? cell : positions).device());
    point.finish(recording, {});
}

// Two sets are differentiated as one, with the queries first. Padding becomes a query's pair with
// itself, which has no derivative. Only `i` is looked up in the batch, so the points need none.
void attach_from(const Tensor& queries, const Tensor& points, const Tensor& cell, Point point) {
    if (!queries.defined())
        return attach(points, cell, std::move(point));
    const Tensor i = point.pairs[0], j = point.pairs[1];
    const Tensor slots = at::arange(c10::Scalar(i.sym_size(0)), point.status.options());
    const Tensor is_pair = slots < point.status[COUNT_PLACE];
    point.pairs = at::stack({i, at::where(is_pair, j + c10::Scalar(queries.sym_size(0)), i)});
    if (point.batch.defined())
        point.batch = at::constant_pad_nd_symint(point.batch, {0, points.sym_size(0)});
    attach(at::cat({queries, points}), cell, point);
}

std::tuple<Tensor, Tensor> pair_vectors_autograd(const Tensor& positions, const Tensor& pairs,
                                                 const MaybeTensor& shifts, const MaybeTensor& cell,
                                                 const MaybeTensor& batch) {
    static const auto op =
        find_operator<decltype(pair_vectors_autograd)>("tch_neighbors::pair_vectors");
    const auto vectors = [&] {
        const at::AutoDispatchBelowADInplaceOrView below;
        return op.call(positions, pairs, shifts, cell, batch);
    }();
    const auto& [deltas, distances] = vectors;
    attach(positions, or_undefined(cell),
           {pairs, deltas, distances, {}, or_undefined(shifts), or_undefined(batch), 0});
    return vectors;
}

struct Checked : torch::autograd::Function<Checked> {
    static variable_list backward(AutogradContext*, variable_list grads) { return grads; }
};

Tensor checked_autograd(const Tensor& value, const Tensor& status) {
    static const auto op = find_operator<decltype(checked_autograd)>("tch_neighbors::checked");
    const Tensor copy = [&] {
        const at::AutoDispatchBelowADInplaceOrView below;
        return op.call(value, status);
    }();
    Recording<Checked> recording({value}, {copy});
    if (has_tangent(value))
        set_tangent(copy, tangent(value).clone());
    if (recording)
        recording.finish({});
    return copy;
}

struct SearchAutograd : c10::OperatorKernel {
    // Counted from the top of the stack.
    ptrdiff_t positions_at, cell_at, batch_at, shifts_at;
    std::optional<ptrdiff_t> queries_at;

    explicit SearchAutograd(const c10::FunctionSchema& schema) {
        const auto place = [&](const char* name) {
            return schema.argumentIndexWithName(name).value() - std::ssize(schema.arguments());
        };
        if (schema.argumentIndexWithName("queries"))
            queries_at = place("queries");
        positions_at = place(queries_at ? "points" : "positions"), cell_at = place("cell");
        batch_at = place(queries_at ? "query_batch" : "batch"), shifts_at = place("shifts");
    }

    void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                    torch::jit::Stack* stack) {
        const auto top = stack->end();
        const auto tensor = [&](ptrdiff_t at) {
            return top[at].isTensor() ? top[at].toTensor() : Tensor();
        };
        const Tensor positions = tensor(positions_at), cell = tensor(cell_at);
        const Tensor batch = tensor(batch_at),
                     queries = queries_at ? tensor(*queries_at) : Tensor();
        const bool shifts_asked = top[shifts_at].toBool(), for_cell = is_differentiated_cell(cell);
        if (for_cell)
            top[shifts_at] = true;
        {
            const at::AutoDispatchBelowADInplaceOrView below;
            op.redispatchBoxed(keys & c10::after_autograd_keyset, stack);
        }
        if (!for_cell && !is_differentiated(positions) && !is_differentiated(queries))
            return;
        std::vector<Tensor> results = stack->back().toTensorVector();
        attach_from(queries, positions, cell,
                    {results[PAIRS_RESULT], results[DELTAS_RESULT], results[DISTANCES_RESULT],
                     results[STATUS_RESULT], for_cell ? results[SHIFTS_RESULT] : Tensor(), batch,
                     0});
        if (for_cell && !shifts_asked) {
            results.erase(results.begin() + SHIFTS_RESULT);
            stack->back() = std::move(results);
        }
    }
};

} // namespace

torch::CppFunction autograd_kernel(Derivative derivative, const c10::FunctionSchema& schema) {
    switch (derivative) {
    case Derivative::Search:
        return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<SearchAutograd>(schema));
    case Derivative::Checked:
        return torch::CppFunction(TORCH_FN(checked_autograd));
    case Derivative::PairVectors:
        return torch::CppFunction(TORCH_FN(pair_vectors_autograd));
    case Derivative::PairGradients:
        return torch::CppFunction(TORCH_FN(pair_gradients_autograd));
    case Derivative::PairTangents:
        return torch::CppFunction(TORCH_FN(pair_tangents_autograd));
    case Derivative::Within:
        return torch::CppFunction::makeFromBoxedFunction<within_autograd>();
    default:
        return torch::CppFunction::makeFallthrough();
    }
}

Thrown tchn_attach(const Tensor* positions, const Tensor* cell, const Tensor* batch,
                   const Tensor* pairs, const Tensor* deltas, const Tensor* distances,
                   const Tensor* status, const Tensor* shifts, const Tensor* queries,
                   const Tensor* query_batch) {
    return guarded([&] {
        const auto given = [](const Tensor* tensor) { return tensor ? *tensor : Tensor(); };
        attach_from(given(queries), *positions, given(cell),
                    {*pairs, *deltas, *distances, given(status), given(shifts),
                     given(queries ? query_batch : batch), 0});
    });
}

Thrown tchn_attach_within(const Tensor* const* longer, const Tensor* const* shorter,
                          const Tensor* origins, const Tensor* status) {
    return guarded([&] {
        attach_within({*longer[0], *longer[1]}, {*shorter[0], *shorter[1]}, *origins, *status);
    });
}

void tchn_autograd_moment(Moment* moment) {
    const auto node = torch::autograd::get_current_node();
    moment->backward_pass = node ? torch::autograd::get_current_graph_task_id() : -1;
    moment->next = {at::RecordFunction::currentThreadId(), at::sequence_number::peek()};
    if (node)
        moment->running = {node->thread_id(), node->sequence_nr()};
    moment->has_hooks = !at::SavedTensorDefaultHooks::get_tls_state().stack.empty();
}

} // namespace tchn
