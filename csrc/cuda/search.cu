// The search's entry points: which kernels run, and in what order.
#define CUB_WRAPPED_NAMESPACE tchn_cub
#include <cstddef>
#include <cub/device/device_scan.cuh>

#include "all_pairs.cuh"
#include "molecules.cuh"
#include "rows.cuh"
#include "skin.cuh"
#include "traversal.cuh"

namespace tchn {
namespace {

bool may_have_lattice(const Input& input) {
    return input.pbc || input.host_pbc[0] || input.host_pbc[1] || input.host_pbc[2];
}

// Selection among many images needs the cell list's limit on the pairs examined.
bool tries_all_pairs(const Input& input) {
    return input.algorithm != kCellList && input.form == kUnordered && !input.keeps_bins &&
           input.atoms <= kAllPairsAtoms && input.grids == 1 &&
           !(input.selection.per_pair && may_have_lattice(input));
}

bool lists_molecules_directly(const Input& input) {
    return input.algorithm != kCellList && input.form == kUnordered && !input.keeps_bins &&
           input.batch && !may_have_lattice(input) && !input.selection.types;
}

// `capacity` is -1 for a search that counts first.
bool fits_one_block(const Input& input, int64_t capacity) {
    return !may_have_lattice(input) && atom_pairs(input.atoms) <= kPairsPerBlock &&
           capacity <= kSlotsPerBlock;
}

template <typename T>
struct Sequence {
    const Search& search;
    const Input& input = search.input;
    const Output& output = search.output;
    Launcher launch{search.stream, search.overlap_launches};

    cudaError_t run() {
        tries_all_pairs(input) ? all_pairs() : cell_list(Workspace<T>(input, search.scratch));
        return launch.error;
    }

    void all_pairs() {
        const auto kernel =
            may_have_lattice(input) ? search_all_pairs<T, true> : search_all_pairs<T, false>;
        Meeting* meeting = static_cast<Meeting*>(search.scratch);
        if (fits_one_block(input, search.pass == kWhole ? output.slots : -1)) {
            return launch(kernel, 1, kAllPairsThreads, search, meeting, true);
        }
        const int64_t pairs = atom_pairs(input.atoms);
        const int64_t spread = std::min<int64_t>(blocks_for(pairs, 8), search.multiprocessors);
        const bool finishes = search.pass != kWhole || output.slots <= kSlotsPerBlock;
        launch(clear_meeting, 1, 1, meeting);
        launch(kernel, std::max(spread, blocks_for(pairs, kPairsPerBlock)), kAllPairsThreads,
               search, meeting, finishes);
        if (!finishes)
            end(&meeting->tally, nullptr);
    }

    void cell_list(const Workspace<T>& work) {
        if (search.pass != kFill) {
            bin(work);
        } else if (lists_molecules_directly(input)) {
            molecules(work);
        }
        if (input.form == kUnordered) {
            const bool simple = !input.batch && !input.selection.per_pair;
            search.pass == kCount ? walk<CountingSink<T>>(work)
            : simple              ? walk<WritingSink<T>, true>(work)
                                  : walk<WritingSink<T>>(work);
        } else if (input.form != kBins) {
            if (search.pass != kFill)
                count_rows(work);
            if (search.pass != kCount) {
                walk<RowFillingSink<T>>(work);
                launch(write_rows<T>, blocks_for(input.atoms, kRowWarps), kRowWarps * kWarp, input,
                       output, work);
            }
        }
        end(&work.counters->tally, &work.counters->bins_hold);
        if (output.rows && search.pass == kWhole) {
            launch(poison_rows, blocks_for(input.atoms, kFinishThreads), kFinishThreads, search);
        }
    }

    void bin(const Workspace<T>& work) {
        const auto over = [&](int64_t items, auto kernel, const auto&... arguments) {
            launch(kernel, blocks_for(items, kBinningThreads), kBinningThreads, input,
                   arguments...);
        };
        if (input.keeps_bins) {
            over(input.grids, refit_grids<T>, work);
            over(input.atoms, refresh_atoms<T>, work);
        }
        const int64_t grid_blocks = std::min(input.grids, search.multiprocessors);
        over(std::max<int64_t>({work.table_size, input.grids, grid_blocks * kBinningThreads}),
             prepare<T>, work);
        if (input.form == kBins)
            return over(std::max(input.atoms, input.grids), describe_bins<T>, output, work);
        lists_molecules_directly(input) ? molecules(work) : over(input.atoms, count_bins<T>, work);
        over(work.table_size, allot_ranges<T>, work);
        over(input.atoms, fill_bins<T>, work);
        if (input.selection.types)
            over(input.atoms, check_all_types, &work.counters->tally);
    }

    void molecules(const Workspace<T>& work) {
        launch(search_molecules<T>, blocks_for(input.atoms, kMoleculeAtoms), kMoleculeThreads,
               search, work);
    }

    void count_rows(const Workspace<T>& work) {
        const int entries = input.atoms + 1;
        launch.other([&](cudaStream_t stream) {
            return cudaMemsetAsync(work.ranks, 0, entries * sizeof(*work.ranks), stream);
        });
        walk<RowCountingSink<T>>(work);
        if (input.form != kRows)
            return;
        launch.other([&](cudaStream_t stream) {
            size_t bytes = work.scan_bytes;
            return tchn_cub::cub::DeviceScan::ExclusiveScan(work.scan_space, bytes, work.ranks,
                                                            output.rows, cuda::std::plus<int64_t>(),
                                                            int64_t{0}, entries, stream);
        });
    }

    template <typename Sink, bool kSimple = false>
    void walk(const Workspace<T>& work) {
        const bool first_walk = Sink::kPass == 0 || (search.pass == kWhole && !Sink::kOwnsRows);
        const int64_t resident = search.multiprocessors * kSearchBlocksPerSm<T>;
        launch(search_bins<T, Sink, kSimple>,
               std::min(blocks_for(input.atoms, kSearchWarps), resident), kSearchWarps * kWarp,
               input, output, work, first_walk);
    }

    void end(const Tally* tally, bool* bins_hold) {
        if (search.pass == kFill && !input.selection.self_pairs)
            return;
        const int64_t blocks = blocks_for(output.slots, 8 * kFinishThreads);
        launch(finish<T>, std::min<int64_t>(blocks, search.multiprocessors * 6), kFinishThreads,
               search, tally, bins_hold);
    }
};

template <typename T>
int64_t scratch_bytes(const Input& input, int64_t capacity) {
    if (!tries_all_pairs(input))
        return Workspace<T>(input, nullptr).bytes;
    return fits_one_block(input, capacity) ? 0 : sizeof(Meeting);
}

__global__ void publish_status(const Status* status, Flag* flag) {
    publish(*status, flag);
}

} // namespace
} // namespace tchn

using namespace tchn;

int64_t tchn_scratch_bytes(const Input* input, int64_t capacity) {
    return input->positions_f64 ? scratch_bytes<double>(*input, capacity)
                                : scratch_bytes<float>(*input, capacity);
}

int tchn_search(const Search* search) {
    return search->input.positions_f64 ? Sequence<double>{*search}.run()
                                       : Sequence<float>{*search}.run();
}

int tchn_publish(const Status* status, Flag* flag, void* stream) {
    Launcher launch{stream};
    launch(publish_status, 1, 1, status, flag);
    return launch.error;
}

int tchn_probe_kernel(int* compiled_for) {
    cudaFuncAttributes attributes = {};
    const cudaError_t error = cudaFuncGetAttributes(&attributes, publish_status);
    *compiled_for = attributes.ptxVersion;
    return error;
}

const char* tchn_error_name(int code) {
    return cudaGetErrorString(cudaError_t(code));
}

void tchn_abi_layout(int64_t layout[12]) {
    const int64_t values[12] = {
        sizeof(Input),
        offsetof(Input, selection.per_pair),
        offsetof(Input, algorithm),
        sizeof(Output),
        offsetof(Output, truncate),
        sizeof(Search),
        offsetof(Search, overlap_launches),
        sizeof(Pullback),
        offsetof(Pullback, index64),
        sizeof(Status),
        sizeof(Flag),
        kTooManyNeighbors,
    };
    std::copy(values, values + 12, layout);
}
