// The derivatives of `pair_gradients` and `pair_tangents`, whose formulas are in
// `src/ffi/derivatives.rs`. Each is the other's transpose, so the two give every order. What
// torch's own operators add here is needed only past the second backward, or for mixed modes.
#pragma once

#include <ATen/ATen.h>

#include "recording.h"

namespace tchn {

// The results of `pair_tangents`. Bit `n` of `wanted` asks for result `n`.
enum Result { kMoved, kStretched, kToDeltas, kToDistances };
using Tangents = std::array<Tensor, 4>;
constexpr int64_t kMotion = 1 << kMoved | 1 << kStretched;

inline std::tuple<Tensor, Tensor>
pair_gradients_autograd(const MaybeTensor& grad_deltas, const MaybeTensor& grad_distances,
                        const Tensor& pairs, const Tensor& deltas, const Tensor& distances,
                        const Tensor& status, const MaybeTensor& shifts, const MaybeTensor& batch,
                        c10::SymInt atoms, c10::SymInt cells);
inline variable_list pair_tangents_autograd(const MaybeTensor& positions, const MaybeTensor& cells,
                                            const MaybeTensor& grad_distances, const Tensor& pairs,
                                            const Tensor& deltas, const Tensor& distances,
                                            const Tensor& status, const MaybeTensor& shifts,
                                            const MaybeTensor& batch, c10::SymInt atoms,
                                            int64_t wanted);

// A list with its vectors: the point at which a derivative is taken.
struct Point {
    Tensor pairs, deltas, distances, status, shifts, batch;
    c10::SymInt atoms;

    template <typename Rule>
    void finish(Recording<Rule>& recording, variable_list more) const {
        more.insert(more.end(), {pairs, deltas, distances, status, shifts, batch});
        recording.keep("atoms", atoms);
        recording.finish(std::move(more));
    }

    static Point restore(AutogradContext* context, const variable_list& saved) {
        const auto at = saved.end() - 6;
        return {at[0], at[1], at[2], at[3], at[4], at[5], context->saved_data["atoms"].toSymInt()};
    }

    Point without_tangents() const {
        return {pairs, primal(deltas), primal(distances), status, shifts, batch, atoms};
    }

    std::tuple<Tensor, Tensor> pull_back(const Tensor& grad_deltas, const Tensor& grad_distances,
                                         c10::SymInt cells) const {
        static const auto op =
            find_operator<decltype(pair_gradients_autograd)>("tch_neighbors::pair_gradients");
        return op.call(maybe(grad_deltas), maybe(grad_distances), pairs, deltas, distances, status,
                       maybe(shifts), maybe(batch), atoms, std::move(cells));
    }

    Tangents push_forward(const Tensor& positions, const Tensor& cells,
                          const Tensor& grad_distances, int64_t wanted) const {
        static const auto op =
            find_operator<decltype(pair_tangents_autograd)>("tch_neighbors::pair_tangents");
        const variable_list given =
            op.call(maybe(positions), maybe(cells), maybe(grad_distances), pairs, deltas, distances,
                    status, maybe(shifts), maybe(batch), atoms, wanted);
        Tangents results;
        auto next = given.begin();
        for (size_t place = 0; place < results.size(); ++place)
            results[place] = wanted >> place & 1 ? *next++ : Tensor();
        return results;
    }

    // Coincident atoms have no direction, and get zero.
    Tensor inverse_distances() const {
        const Tensor coincident = distances == 0;
        return distances.masked_fill(coincident, 1).reciprocal().masked_fill(coincident, 0);
    }

    Tensor vectors_or_zeros(const Tensor& vectors) const {
        return vectors.defined() ? vectors : at::zeros_like(deltas);
    }

    Tensor numbers_or_zeros(const Tensor& numbers) const {
        return numbers.defined() ? numbers : at::zeros_like(distances);
    }
};

inline Tensor scaled(const Tensor& vectors, const Tensor& numbers) {
    return vectors * numbers.unsqueeze(1);
}

inline Tensor along(const Tensor& vectors, const Tensor& others) {
    return (vectors * others).sum(1);
}

// The second backward: one launch, for just the results that this backward pass needs.
struct PairGradients : torch::autograd::Function<PairGradients> {
    static variable_list backward(AutogradContext* context, variable_list grads) {
        const variable_list saved = context->get_saved_variables();
        const Tensor& grad_distances = saved[0];
        int64_t wanted = 0;
        for (int place = 0; place < (grad_distances.defined() ? 4 : 1); ++place)
            wanted |= context->needs_input_grad(place) << place;
        if (wanted == 0 || !(grads[0].defined() || grads[1].defined()))
            return variable_list(4);
        const Tangents results =
            Point::restore(context, saved)
                .push_forward(grads[0], grads[1], wanted & ~kMotion ? grad_distances : Tensor(),
                              wanted);
        return {results.begin(), results.end()};
    }
};

std::tuple<Tensor, Tensor>
pair_gradients_autograd(const MaybeTensor& grad_deltas, const MaybeTensor& grad_distances,
                        const Tensor& pairs, const Tensor& deltas, const Tensor& distances,
                        const Tensor& status, const MaybeTensor& shifts, const MaybeTensor& batch,
                        c10::SymInt atoms, c10::SymInt cells) {
    const Point point = {
        pairs,           deltas, distances, status, or_undefined(shifts), or_undefined(batch),
        std::move(atoms)};
    const Tensor inner = or_undefined(grad_deltas), outer = or_undefined(grad_distances);
    const auto sums = [&] {
        const at::AutoDispatchBelowADInplaceOrView below;
        return point.pull_back(inner, outer, cells);
    }();
    const auto& [to_positions, to_cells] = sums;
    const Tensor inputs[] = {inner, outer, deltas, distances};
    Recording<PairGradients> recording(inputs, {to_positions, to_cells});
    if (std::ranges::any_of(inputs, has_tangent)) {
        const Point at = point.without_tangents();
        Tensor along_deltas = tangent(inner), along_distances = tangent(outer);
        if (outer.defined() && (has_tangent(deltas) || has_tangent(distances))) {
            const Tensor weight = primal(outer) * at.inverse_distances();
            along_deltas = at.vectors_or_zeros(along_deltas) +
                           scaled(at.vectors_or_zeros(tangent(deltas)), weight);
            along_distances = at.numbers_or_zeros(along_distances) -
                              at.numbers_or_zeros(tangent(distances)) * weight;
        }
        const auto [for_positions, for_cells] = at.pull_back(along_deltas, along_distances, cells);
        set_tangent(to_positions, for_positions);
        set_tangent(to_cells, for_cells);
    }
    if (recording)
        point.finish(recording, {outer});
    return sums;
}

struct PairTangents : torch::autograd::Function<PairTangents> {
    static variable_list backward(AutogradContext* context, variable_list grads) {
        const variable_list saved = context->get_saved_variables();
        const Tensor &positions = saved[0], &cells = saved[1];
        const Point at = Point::restore(context, saved);
        const Tensor inverse = at.inverse_distances();
        const Tensor weight = at.numbers_or_zeros(saved[2]) * inverse;
        const Tensor of_deltas = at.vectors_or_zeros(grads[kToDeltas]);
        const Tensor of_distances = at.numbers_or_zeros(grads[kToDistances]);
        const Tensor of_moved = at.vectors_or_zeros(grads[kMoved]) + scaled(of_deltas, weight);
        const Tensor of_stretched = at.numbers_or_zeros(grads[kStretched]) - of_distances * weight;

        const auto [to_positions, to_cells] =
            at.pull_back(of_moved, of_stretched, cells.defined() ? cells.sym_size(0) : 0);
        const Tangents motion = at.push_forward(positions, cells, {}, kMotion);
        const Tensor &moved = motion[kMoved], &stretched = motion[kStretched];
        const Tensor to_outer = (along(of_deltas, moved) - of_distances * stretched) * inverse;
        const Tensor per_length = of_stretched * inverse;
        return {to_positions, to_cells, to_outer, scaled(moved, per_length),
                -(stretched * per_length + to_outer * weight)};
    }
};

// How the results of `pair_tangents` follow the tangents of its own inputs.
inline Tangents tangents_of_tangents(const Point& point, const Tensor& positions,
                                     const Tensor& cells, const Tensor& outer) {
    const Point at = point.without_tangents();
    const Tangents motion = at.push_forward(primal(positions), primal(cells), {}, kMotion);
    const Tangents change = at.push_forward(tangent(positions), tangent(cells), {}, kMotion);
    const Tensor &moved = motion[kMoved], &stretched = motion[kStretched];
    const Tensor inverse = at.inverse_distances();
    const Tensor weight = at.numbers_or_zeros(primal(outer)) * inverse;
    const Tensor longer = at.numbers_or_zeros(tangent(point.distances));
    const Tensor turned = along(moved, at.vectors_or_zeros(tangent(point.deltas)));
    const Tensor more_stretched = change[kStretched] + (turned - stretched * longer) * inverse;
    const Tensor more_weight = (at.numbers_or_zeros(tangent(outer)) - weight * longer) * inverse;
    return {change[kMoved], more_stretched,
            scaled(change[kMoved], weight) + scaled(moved, more_weight),
            -(more_stretched * weight + stretched * more_weight)};
}

variable_list pair_tangents_autograd(const MaybeTensor& tangent_positions,
                                     const MaybeTensor& tangent_cells,
                                     const MaybeTensor& grad_distances, const Tensor& pairs,
                                     const Tensor& deltas, const Tensor& distances,
                                     const Tensor& status, const MaybeTensor& shifts,
                                     const MaybeTensor& batch, c10::SymInt atoms, int64_t wanted) {
    const Point point = {
        pairs,           deltas, distances, status, or_undefined(shifts), or_undefined(batch),
        std::move(atoms)};
    const Tensor inputs[] = {or_undefined(tangent_positions), or_undefined(tangent_cells),
                             or_undefined(grad_distances), deltas, distances};
    const Tensor &positions = inputs[0], &cells = inputs[1], &outer = inputs[2];
    const Tangents results = [&] {
        const at::AutoDispatchBelowADInplaceOrView below;
        return point.push_forward(positions, cells, outer, wanted);
    }();
    Recording<PairTangents> recording(inputs, results);
    if (std::ranges::any_of(inputs, has_tangent)) {
        const Tangents changes = tangents_of_tangents(point, positions, cells, outer);
        for (size_t place = 0; place < results.size(); ++place)
            set_tangent(results[place], changes[place]);
    }
    if (recording)
        point.finish(recording, {positions, cells, outer});
    variable_list given;
    std::ranges::copy_if(results, std::back_inserter(given), &Tensor::defined);
    return given;
}

} // namespace tchn
