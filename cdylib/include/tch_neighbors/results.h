// What the searches return. The first access checks the status, and every one throws a failure.
#pragma once

#include <atomic>
#include <memory>
#include <tuple>

#include "status.h"

namespace tch_neighbors {
namespace detail {

/// An operator's tensors, and the call that they came from.
class Results {
public:
    Results(const torch::jit::Stack& stack, Layout layout, double cutoff, Options options)
        : cutoff(cutoff), options(std::move(options)), tensors(stack[0].toTensorVector()),
          layout(std::move(layout)) {}

protected:
    const at::Tensor& unchecked(std::string_view name) const { return tensors.at(place(name)); }

    const at::Tensor& get(std::string_view name) const {
        if (!*is_fine && NeighborStatus(unchecked("status")).check())
            *is_fine = true;
        return unchecked(name);
    }

    std::optional<at::Tensor> get_if_made(std::string_view name) const {
        return place(name) < layout.size() ? std::optional(get(name)) : std::nullopt;
    }

    void stop_checking() { is_fine = std::make_shared<std::atomic<bool>>(true); }

    double cutoff;
    Options options;

private:
    size_t place(std::string_view name) const {
        return std::find(layout.begin(), layout.end(), name) - layout.begin();
    }

    std::vector<at::Tensor> tensors;
    Layout layout;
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

    /// The same for the `tensors` of a list alone.
    [[nodiscard]] auto defer() const { return std::pair(defer_all().first.tensors(), status()); }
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
    at::Tensor count() const { return get("status").select(0, 3).clone(); }
    /// `[P]` bool, false at padding. It stays true on a failed search's NaN.
    at::Tensor mask() const { return distances().ne(cutoff); }

    /// `[P]` int64: the slot of each pair's mirror image. The list must be full and sorted.
    at::Tensor reverse() const {
        static const detail::Operator reverse("reverse_pairs");
        const char* obstacle = detail::obstacle_to_reverse(options);
        TORCH_CHECK_VALUE(!obstacle, "reverse: expected a full, sorted list with every mirror ",
                          "image, got ", obstacle);
        return reverse({pairs(), unchecked("status")})[0].toTensor();
    }

    /// `[systems + 1]` int64: the boundaries of each system's slots.
    at::Tensor system_offsets(int64_t systems) const {
        static const detail::Operator offsets("system_offsets");
        TORCH_CHECK_VALUE(
            options.repeatable || options.sorted,
            "system_offsets: expected a list that is repeatable or sorted, got neither");
        return offsets({pairs(), unchecked("status"), options.batch, systems})[0].toTensor();
    }
};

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
    at::Tensor mask() const { return distances().ne(cutoff); }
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
using CellList = Guarded<CellOutputs>;

} // namespace tch_neighbors
