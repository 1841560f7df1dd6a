// Whether a search succeeded. The state itself lives in the library.
#pragma once

#include "call.h"

namespace tch_neighbors {

/// A failure that nobody reads becomes a warning. The status of a call captured in a CUDA graph is
/// sticky: it keeps the first error, and the largest `required`, of all replays until `reset`.
class NeighborStatus {
public:
    /// Watches a status tensor, such as one that a model returned.
    explicit NeighborStatus(at::Tensor tensor) : status(std::move(tensor)) {}

    /// Waits for the search alone, never for later work, and throws its error. Returns whether the
    /// outcome is final, which that of a captured call never is.
    bool check() const {
        static const detail::Operator check("_status_check");
        return check({status})[0].toBool();
    }

    /// Never blocks: false while pending, true when fine, or throws the error.
    bool poll() {
        static const detail::Operator take_snapshot("_status_snapshot"), poll("_status_poll");
        // A copy of a status is read anew by each call, and so would always be pending.
        c10::IValue watched = std::exchange(snapshot, {});
        if (watched.isNone())
            watched = take_snapshot({status})[0];
        if (poll({watched.isNone() ? c10::IValue(status) : watched})[0].toBool())
            return true;
        snapshot = std::move(watched);
        return false;
    }

    /// Waits for queued replays, then clears a captured status. Any other keeps its outcome.
    void reset() {
        static const detail::Operator reset("_status_reset");
        reset({status});
    }

    const at::Tensor& tensor() const { return status; }

private:
    at::Tensor status;
    c10::IValue snapshot;
};

} // namespace tch_neighbors
