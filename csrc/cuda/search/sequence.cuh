// Which kernels a search runs, and in what order.
#pragma once

#define CUB_WRAPPED_NAMESPACE tchn_cub
#include <cub/device/device_scan.cuh>

#include "cuda/index/skin.cuh"
#include "cuda/search/all_pairs.cuh"
#include "cuda/search/molecules.cuh"
#include "cuda/search/rows.cuh"
#include "cuda/search/traversal.cuh"

namespace tchn {

inline bool may_have_lattice(const Input& input) {
    return input.tensors.pbc || input.host_pbc[0] || input.host_pbc[1] || input.host_pbc[2];
}

// Selection among many images needs the cell list's limit on the pairs examined.
inline bool tries_all_pairs(const Input& input) {
    return input.options.algorithm != Algorithm::CellList && input.format == Format::Unordered &&
           !input.keeps_bins && input.atoms <= kAllPairsAtoms && input.grids == 1 &&
           !(input.per_pair && may_have_lattice(input));
}

inline bool lists_molecules_directly(const Input& input) {
    return input.options.algorithm != Algorithm::CellList && input.format == Format::Unordered &&
           !input.keeps_bins && input.tensors.batch && !may_have_lattice(input) &&
           !input.tensors.types;
}

// `capacity` is -1 for a search that counts first.
inline bool fits_one_block(const Input& input, int64_t capacity) {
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
        if (fits_one_block(input, search.pass == Pass::Whole ? output.slots : -1)) {
            return launch(kernel, 1, kAllPairsThreads, search, meeting, true);
        }
        const int64_t pairs = atom_pairs(input.atoms);
        const int64_t spread = std::min<int64_t>(blocks_for(pairs, 8), search.multiprocessors);
        const bool finishes = search.pass != Pass::Whole || output.slots <= kSlotsPerBlock;
        launch(clear_meeting, 1, 1, meeting);
        launch(kernel, std::max(spread, blocks_for(pairs, kPairsPerBlock)), kAllPairsThreads,
               search, meeting, finishes);
        if (!finishes)
            end(&meeting->tally, nullptr);
    }

    void cell_list(const Workspace<T>& work) {
        if (search.pass != Pass::Fill) {
            bin(work);
        } else if (lists_molecules_directly(input)) {
            molecules(work);
        }
        if (input.format == Format::Unordered) {
            const bool simple = !input.tensors.batch && !input.per_pair;
            search.pass == Pass::Count ? walk<CountingSink<T>>(work)
            : simple                   ? walk<WritingSink<T>, true>(work)
                                       : walk<WritingSink<T>>(work);
        } else if (input.format != Format::Bins) {
            if (search.pass != Pass::Fill)
                count_rows(work);
            if (search.pass != Pass::Count) {
                walk<RowFillingSink<T>>(work);
                launch(write_rows<T>, blocks_for(input.atoms, kRowWarps), kRowWarps * kWarp, input,
                       output, work);
            }
        }
        end(&work.counters->tally, &work.counters->bins_hold);
        if (output.rows && search.pass == Pass::Whole) {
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
        if (input.format == Format::Bins)
            return over(std::max(input.atoms, input.grids), describe_bins<T>, output, work);
        lists_molecules_directly(input) ? molecules(work) : over(input.atoms, count_bins<T>, work);
        over(work.table_size, allot_ranges<T>, work);
        over(input.atoms, fill_bins<T>, work);
        if (input.tensors.types)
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
        if (input.format != Format::Sorted)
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
        const bool first_walk =
            Sink::kPass == 0 || (search.pass == Pass::Whole && !Sink::kOwnsRows);
        const int64_t resident = search.multiprocessors * kSearchBlocksPerSm<T>;
        launch(search_bins<T, Sink, kSimple>,
               std::min(blocks_for(input.atoms, kSearchWarps), resident), kSearchWarps * kWarp,
               input, output, work, first_walk);
    }

    void end(const Tally* tally, bool* bins_hold) {
        if (search.pass == Pass::Fill && !input.options.self_pairs)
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

} // namespace tchn
