// What Rust and the kernels exchange. `src/ffi/kernels.rs` mirrors it, and a test compares the two.
#pragma once

#include <cstdint>

namespace tchn {

// In order of precedence. A fault travels as `kind << 32 | index`, so the minimum wins.
enum FaultKind : int64_t {
    kInvalidBatch = 1,
    kInvalidCell,
    kCellTooLarge,
    kTooManyImages,
    kCellTooSkewed,
    kNonFinitePosition,
    kAtomTooFar,
    kInvalidTypeCutoffs,
    kInvalidType,
    kCountStopped,
    kTooManyPairs,
    kTooManyNeighbors,
};

// The status tensor, on the device.
struct Status {
    int64_t fault;
    int64_t required;
    int64_t capacity;
    int64_t count;
};

// The status flag, in pinned host memory. Its first three fields change only on failure.
struct Flag {
    int64_t fault;
    int64_t required;
    int64_t capacity;
    int64_t latest; // 1 + the pairs of the latest run; 0 until there has been one
};

enum Form : uint8_t {
    kUnordered,
    kRows,   // in (i, j, S) order
    kMatrix, // the same, with `width` slots for every atom
    kBins,   // no pairs: each atom's bin
};

enum Algorithm : uint8_t { kAuto, kCellList, kAllPairs };

// Which pairs within the cutoff are wanted.
struct Selection {
    const int64_t* types;       // [atoms] or null
    const double* type_cutoffs; // [type_count, type_count]
    const uint8_t* centers;     // [atoms] or null
    double min_cutoff;
    double max_type_cutoff;
    int32_t type_count;
    int32_t max_neighbors;
    bool self_pairs;
    bool minimum_image;
    bool per_pair; // `min_cutoff`, `types` or `minimum_image` is in use
};

struct Input {
    const void* positions; // [atoms, 3]
    const void* cells;     // [1 or grids, 3, 3]; null to use `host_cell`
    const uint8_t* pbc;    // [1 or grids, 3]; null to use `host_pbc`
    const int64_t* batch;  // [atoms]; null for one system
    double host_cell[9];
    double cutoff;
    double per_cutoff;
    double per_bin_width; // 1 / (cutoff + skin)
    double threshold;     // a pair is listed when its squared distance is below this
    int64_t stop_count;
    Selection selection;
    int32_t atoms;
    int32_t grids;
    uint8_t host_pbc[3];
    bool cell_per_system;
    bool pbc_per_system;
    bool positions_f64;
    bool cells_f64;
    bool full;
    bool keeps_bins; // the scratch starts zeroed, and is handed back for the next search
    Form form;
    Algorithm algorithm;
};

struct Output {
    void* pairs;       // [2, slots]
    void* deltas;      // [slots, 3]
    void* distances;   // [slots]
    int32_t* shifts;   // [slots, 3] or null
    int64_t* rows;     // kRows: [atoms + 1] offsets; kMatrix: [atoms] counts
    void* row_scratch; // 12 bytes a slot, for kRows and kMatrix
    int32_t* bins;     // kBins: [2, atoms, 3], each atom's bin and wrap
    int32_t* grids;    // kBins: [grids, 5, 3], bins, reach and the unimodular matrix
    int64_t slots;
    int32_t width;
    bool index64;
    bool truncate; // on overflow, keep the pairs that fit instead of failing
};

enum Pass : int32_t {
    kWhole, // bin, fill a fixed capacity, report
    kCount, // bin, count, report
    kFill,  // fill after kCount, on the same scratch
};

struct Search {
    Input input;
    Output output;
    void* scratch;
    Status* status;
    Flag* flag;
    void* stream;
    int32_t multiprocessors;
    Pass pass;
    bool overlap_launches;
};

struct Pullback {
    const void* grad_deltas;    // [slots, 3] or null
    const void* grad_distances; // [slots] or null
    const void* pairs;
    const void* deltas;
    const void* distances;
    const int32_t* shifts; // null unless `grad_cells` is wanted
    const int64_t* batch;  // null when one cell serves all
    const Status* status;
    void* grad_positions; // [atoms, 4], zeroed: a fourth column allows one vector atomic
    void* grad_cells;     // [cells, 3, 3], zeroed, or null
    void* stream;
    int64_t slots;
    int32_t atoms;
    int32_t cells;
    int32_t multiprocessors;
    bool f64;
    bool index64;
};

} // namespace tchn

// Functions that return `int` return a `cudaError_t`.
extern "C" {
// `capacity` is -1 for a search that counts first.
int64_t tchn_scratch_bytes(const tchn::Input* input, int64_t capacity);
int tchn_search(const tchn::Search* search);
int tchn_pullback(const tchn::Pullback* pullback);
int tchn_publish(const tchn::Status* status, tchn::Flag* flag, void* stream);
int tchn_probe_kernel(int* compiled_for);
const char* tchn_error_name(int code);
void tchn_abi_layout(int64_t layout[12]);
}
