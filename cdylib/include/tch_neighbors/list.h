// A search to repeat.
#pragma once

#include <torch/custom_class.h>

#include "results.h"

namespace tch_neighbors {

/// Has the speed of a fixed capacity, and no number to guess. The first call waits to count the
/// pairs, unless `capacity` gives a size to start with. A sudden jump still throws `TooManyPairs`,
/// by which time the list has grown. With a `skin` it also keeps its candidates while they last.
class NeighborList {
public:
    explicit NeighborList(double cutoff, double skin = 0, std::optional<int64_t> capacity = {})
        : cutoff(cutoff) {
        with_typed_errors([&] {
            const auto type =
                torch::getCustomClass("__torch__.torch.classes.tch_neighbors.ListState");
            state = c10::ivalue::Object::create(c10::StrongTypePtr(nullptr, type), 1);
            type->getMethod("__init__")({state, skin, capacity});
        });
    }

    NeighborList(NeighborList&&) = default;
    NeighborList& operator=(NeighborList&&) = default;

    /// Also throws an earlier call's error that nobody has read.
    NeighborPairs operator()(const at::Tensor& positions, const Options& options = {}) {
        static const detail::Operator search("list_pairs");
        return {search({positions, cutoff, state, false}, detail::named(options)),
                detail::pairs_layout(options),
                {cutoff, options, positions.size(0)}};
    }

    /// Waits for the calls still in flight, and throws an error that nobody has read.
    void check() {
        static const detail::Operator check("_list_check");
        check({state});
    }

    /// The slots of the next call, if the number of atoms stays the same.
    std::optional<int64_t> capacity() const {
        static const detail::Operator capacity("_list_capacity");
        return capacity({state})[0].toOptional<int64_t>();
    }

    /// Makes room for so many pairs and headroom, even when frozen.
    void reserve(int64_t pairs) {
        static const detail::Operator reserve("_list_reserve");
        reserve({state, pairs});
    }

    /// While frozen, the capacity does not change by itself.
    void freeze(bool frozen = true) {
        static const detail::Operator freeze("_list_freeze");
        freeze({state, frozen});
    }

private:
    double cutoff;
    c10::IValue state;
};

} // namespace tch_neighbors
