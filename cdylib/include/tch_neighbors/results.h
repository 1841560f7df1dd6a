// What the searches return. The first access checks the status, and every one throws a failure.
#pragma once

#include <atomic>
#include <memory>
#include <tuple>

#include <ATen/ops/arange.h>

#include "status.h"

namespace tch_neighbors {
namespace detail {

/// The call that some results came from.
struct Origin {
    double cutoff;
    Options options;
    /// How many there are for `i` to index, and for `j` if it indexes another set.
    int64_t atoms;
    std::optional<int64_t> points{};
};

/// An operator's tensors, by name.
class Results {
public:
    Results(const torch::jit::Stack& stack, Layout layout, Origin origin)
        : origin(std::move(origin)), layout(std::move(layout)), tensors(stack[0].toTensorVector()) {
    }

protected:
    const at::Tensor& unchecked(std::string_view name) const { return tensors.at(place(name)); }

    const at::Tensor& get(std::string_view name) const {
        if (!*is_fine && NeighborStatus(unchecked("status")).check())
            *is_fine = true;
        return unchecked(name);
    }

    std::optional<at::Tensor> unchecked_if_made(std::string_view name) const {
        return place(name) < layout.size() ? std::optional(unchecked(name)) : std::nullopt;
    }

    std::optional<at::Tensor> get_if_made(std::string_view name) const {
        return place(name) < layout.size() ? std::optional(get(name)) : std::nullopt;
    }

    at::Tensor count_in_status() const { return get("status").select(0, 3).clone(); }

    /// An infinite cutoff stands for the largest.
    at::Tensor not_padding() const { return get("distances").ne(std::min(origin.cutoff, 1e15)); }

    void stop_checking() { is_fine = std::make_shared<std::atomic<bool>>(true); }

    Origin origin;
    Layout layout;

private:
    size_t place(std::string_view name) const {
        return std::find(layout.begin(), layout.end(), name) - layout.begin();
    }

    std::vector<at::Tensor> tensors;
    std::shared_ptr<std::atomic<bool>> is_fine = std::make_shared<std::atomic<bool>>(false);
};

} // namespace detail

/// Outputs behind their status. Only deferring goes past the check.
template <typename Outputs>
class [[nodiscard]] Guarded : public Outputs {
public:
    using Outputs::Outputs;

    /// The status, without checking it.
    NeighborStatus status() const { return NeighborStatus(this->unchecked("status")); }

    /// Every output without waiting, and the status that you must now check.
    [[nodiscard]] std::pair<Outputs, NeighborStatus> defer_all() const {
        Guarded copy = *this;
        copy.stop_checking();
        return {std::move(copy), status()};
    }

    /// The same for the `tensors` alone.
    [[nodiscard]] auto defer() const { return std::pair(defer_all().first.tensors(), status()); }
};

/// Each two slots `a < b` of a list that share their `i`, in order, and then any padding.
class TripletOutputs : public detail::Results {
public:
    using Results::Results;

    /// `[2, T]` int64: the rows are `a` and `b`.
    at::Tensor slots() const { return get("slots"); }
    at::Tensor tensors() const { return slots(); }
    /// The number of triplets, as a new 0-d int64 tensor on the list's device.
    at::Tensor count() const { return count_in_status(); }
    /// `[T]` bool, false at padding.
    at::Tensor mask() const { return at::arange(slots().size(1), slots().options()).lt(count()); }
};

/// A list of `P` slots: first the pairs, then any padding.
class PairOutputs : public detail::Results {
public:
    using Results::Results;

    /// `[2, P]`: the rows are `i` and `j`.
    at::Tensor pairs() const { return get("pairs"); }
    /// `[P, 3]`: `r[j] - r[i] + S @ cell`.
    at::Tensor deltas() const { return get("deltas"); }
    /// `[P]`: the deltas' lengths.
    at::Tensor distances() const { return get("distances"); }
    std::tuple<at::Tensor, at::Tensor, at::Tensor> tensors() const {
        return {pairs(), deltas(), distances()};
    }
    /// `[P, 3]` int32: each pair's `S`, if asked for.
    std::optional<at::Tensor> shifts() const { return get_if_made("shifts"); }
    /// `[atoms + 1]` int64, if `sorted`: the boundaries of each atom's slots.
    std::optional<at::Tensor> offsets() const { return get_if_made("offsets"); }
    /// The number of pairs, as a new 0-d int64 tensor on the input's device.
    at::Tensor count() const { return count_in_status(); }
    /// `[P]` bool, false at padding. It stays true on a failed search's NaN.
    at::Tensor mask() const { return not_padding(); }

    /// `[P]` int64: the slot of each pair's mirror image. The list must be full and sorted.
    at::Tensor reverse() const {
        static const detail::Operator reverse("reverse_pairs");
        const char* obstacle =
            origin.points ? "two sets" : detail::obstacle_to_reverse(origin.options);
        TORCH_CHECK_VALUE(!obstacle, "reverse: expected a full, sorted list with every mirror ",
                          "image, got ", obstacle);
        const auto table = origin.options.symmetrize ? std::nullopt : origin.options.type_cutoffs;
        return reverse({pairs(), unchecked("status"), table})[0].toTensor();
    }

    /// `[systems + 1]` int64: the boundaries of each system's slots.
    at::Tensor system_offsets(int64_t systems) const {
        static const detail::Operator offsets("system_offsets");
        return offsets({pairs(), unchecked("status"), origin.options.batch, systems})[0].toTensor();
    }

    /// The list for a shorter cutoff, in the same order, without another search. With a capacity it
    /// never waits: a failed list gives a result with the same error.
    Guarded<PairOutputs> within(double cutoff, std::optional<int64_t> capacity = {}) const;

    /// The list must be full and sorted. It waits and fails as `within` does.
    Guarded<TripletOutputs> triplets(std::optional<int64_t> capacity = {}) const {
        static const detail::Sized find("triplets");
        TORCH_CHECK_VALUE(origin.options.sorted && (origin.options.full || origin.points),
                          "triplets: expected a full, sorted list, got ",
                          origin.options.sorted ? "a half list" : "an unsorted list");
        const torch::jit::Stack rows = {unchecked("pairs"), unchecked("status"),
                                        unchecked("offsets")};
        return {find(rows, detail::named({.capacity = capacity})), {"slots", "status"}, origin};
    }
};

inline Guarded<PairOutputs> PairOutputs::within(double cutoff,
                                                std::optional<int64_t> capacity) const {
    static const detail::Sized shorten("within");
    TORCH_CHECK_VALUE(!(cutoff > origin.cutoff), "cutoff: expected at most the list's cutoff, ",
                      origin.cutoff, ", got ", cutoff);
    // The operator reads only the lengths of the two sets.
    const auto set = [&](std::optional<int64_t> size) {
        return size ? c10::IValue(unchecked("pairs").new_empty({*size, 0})) : c10::IValue();
    };
    const torch::jit::Stack longer = {
        unchecked("pairs"),  unchecked("deltas"),         unchecked("distances"),
        unchecked("status"), unchecked_if_made("shifts"), unchecked_if_made("offsets"),
        set(origin.atoms),   set(origin.points),          cutoff};
    detail::Origin shorter = origin;
    shorter.cutoff = cutoff;
    return {shorten(longer, detail::named({.capacity = capacity})), layout, shorter};
}

/// Each atom's neighbours in `(j, S)` order, then padding, in `K` columns.
class MatrixOutputs : public detail::Results {
public:
    using Results::Results;

    /// `[atoms, K]`: `j`.
    at::Tensor neighbors() const { return get("pairs").select(0, 1); }
    /// `[atoms, K, 3]`.
    at::Tensor deltas() const { return get("deltas"); }
    /// `[atoms, K]`.
    at::Tensor distances() const { return get("distances"); }
    /// `[atoms, K, 3]` int32, if asked for.
    std::optional<at::Tensor> shifts() const { return get_if_made("shifts"); }
    /// `[atoms]` int64: how many columns of each row are neighbours.
    at::Tensor counts() const { return get("counts"); }
    /// `[atoms, K]` bool, false at padding.
    at::Tensor mask() const { return not_padding(); }
};

/// Atoms sorted into bins. `docs/formats.md` gives the shapes, and the walk that yields the pairs.
class CellOutputs : public detail::Results {
public:
    using Results::Results;

    at::Tensor order() const { return get("order"); }
    at::Tensor starts() const { return get("starts"); }
    at::Tensor bins() const { return get("bins"); }
    at::Tensor wraps() const { return get("wraps"); }
    at::Tensor grids() const { return get("grids"); }
};

using NeighborPairs = Guarded<PairOutputs>;
using NeighborMatrix = Guarded<MatrixOutputs>;
using Triplets = Guarded<TripletOutputs>;
using CellList = Guarded<CellOutputs>;

} // namespace tch_neighbors
