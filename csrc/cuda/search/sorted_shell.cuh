// A shell's atoms in the sorted order. A team sorts them once for all its centres, whose rows then
// come out sorted.
#pragma once

#include "cuda/core/bisect.cuh"
#include "cuda/search/shell.cuh"

namespace tchn {

// A candidate in one word, which sorts as a row does: the atom within its system, the rank of its
// image, and whether it has a wrap.
constexpr int kImageKeyBits = 6;

// Whether a group's candidates fit their keys and the window. If not, its rows are deferred.
__device__ inline bool can_sort(const ShellMemory& shell) {
    return shell.is_whole && shell.total <= kMostSortedCandidates &&
           shell.system.count < 1 << (32 - kImageKeyBits);
}

template <typename Panel>
struct SortedShellSource {
    using T = typename Panel::Real;

    const Panel& panel;
    unsigned tile;
    ShellMemory& shell = panel.memory.shell;
    unsigned total = 1;  // known after the first `stage`
    unsigned staged = 0; // the keys of the windows before
    unsigned own = 0;    // the number of this lane's centre itself

    // The keys take the window's memory, so a shell of several windows is sorted for each.
    __device__ void stage(unsigned first) {
        auto& window = panel.memory.window;
        static_assert(sizeof(window.keys) >= kMostSortedCandidates * sizeof(unsigned));
        unsigned* keys = reinterpret_cast<unsigned*>(window.keys);
        gather(keys);
        panel.team.sync();
        total = shell.kept - staged, staged += total;
        sort_keys(panel.team, window.keys, total);
#pragma unroll 1
        for (unsigned at = panel.team.thread();
             at < Panel::kWindow && first + at - lane_id() < total; at += Team::kThreads)
            window.bits[at] = keys[min(first + at, total - 1)];
        if (panel.memory.centres.group.members >> lane_id() & 1) {
            const unsigned least = key_of(panel.memory.centres.points[lane_id()].atom, 0);
            own = partition_point(0u, total, [&](unsigned at) { return keys[at] < least; });
            while (image_of(keys[own]) != 0)
                ++own;
        }
        panel.team.sync();
    }

    __device__ Candidate<T> candidate(unsigned, unsigned at) const {
        const unsigned key = panel.memory.window.bits[at];
        const int atom = shell.system.first + (key >> kImageKeyBits);
        return {point_of<T>(panel.input, atom),
                image_of(key) - (key & 1 ? panel.work.wraps[atom] : 0),
                panel.memory.centres.group.members};
    }

    __device__ unsigned row_mask(unsigned first) const {
        const int at = own - first;
        return ~low_bits(at + !lists_own_image(panel.input, 0)) |
               (panel.input.options.full ? low_bits(at) : 0);
    }

private:
    __device__ unsigned key_of(int atom, unsigned rank) const {
        return (atom - shell.system.first) << kImageKeyBits | rank << 1 | (atom < 0);
    }

    __device__ Shift image_of(unsigned key) const { return shell.images[key >> 1 & 31]; }

    // Leaves out the candidates that are too far from the box around the centres.
    __device__ void gather(unsigned* keys) const {
        const ShellSource<Panel> source = {panel, tile};
        const Centres<T>& centres = panel.memory.centres;
#pragma unroll 1
        for (unsigned at = panel.team.thread(); at - lane_id() < source.total;
             at += Team::kThreads) {
            const auto found = source.find(min(at, source.total - 1));
            const Candidate<T> candidate = source.candidate_of(found);
            const Local local = centres.local(panel.input, candidate.point, candidate.shift);
            const Vec<float> gap = gap_to_box(local.at, shell.low, shell.high);
            const bool keeps = at < source.total && found.belongs &&
                               dot(gap, gap) <= 1 + local.tolerance(centres.group.tolerance);
            const unsigned lanes = __ballot_sync(kAllLanes, keeps);
            const unsigned before = add_for_warp<unsigned>(&shell.kept, __popc(lanes)) - staged;
            if (keeps)
                keys[before + rank_in(lanes)] = key_of(found.site.atom, found.piece.rank);
        }
    }
};

} // namespace tchn
