// Constants chosen by measurement on an H100. Some change an unordered list's order; none changes
// its pairs.
#pragma once

#include <algorithm>

namespace tchn {

constexpr int kBlockWarps = 8, kBlockThreads = 32 * kBlockWarps;
// The most blocks of the first kernel, and of one that sums counts.
constexpr int kMaxPreparingBlocks = 256;
constexpr int kMaxSummingBlocks = 992;

// The warps of a team.
constexpr int kTeamWarps = 4;
// The rounds of 32 candidates that a team holds. While it only counts, they serve just a selection.
constexpr int kWritingRounds = 24, kCountingRounds = 12;

// The warps of a team's kernel that one multiprocessor's shared memory has room for: Turing has
// 64 KiB, Ampere's data centre chip 164, the later ones 228, and the rest 100.
#if __CUDA_ARCH__ == 750
constexpr int kWarpsInSharedMemory = 4;
#elif __CUDA_ARCH__ == 860 || __CUDA_ARCH__ == 890 || __CUDA_ARCH__ >= 1200
constexpr int kWarpsInSharedMemory = 8;
#elif __CUDA_ARCH__ == 800
constexpr int kWarpsInSharedMemory = 16;
#else
constexpr int kWarpsInSharedMemory = 32;
#endif
// The warps that it holds at so many registers a thread. Spills cost most where shared memory
// leaves little cache.
constexpr int kWarpsAt64 = 32, kWarpsAt80 = 24, kWarpsAt96 = 20, kWarpsAt128 = 16;

// A launch bound. Float64 needs the most registers.
template <typename T>
constexpr int blocks_per_sm(int block_warps, int wanted) {
    return std::max(
        std::min(sizeof(T) == 8 ? kWarpsAt128 : wanted, kWarpsInSharedMemory) / block_warps, 1);
}

// Systems up to this size are searched without bins: alone or in a small batch, in a large batch,
// and when `Algorithm::AllPairs` asks for it.
constexpr int kDirectAtoms = 1200;
constexpr int kDirectAtomsInBatch = 512;
constexpr int kMostDirectAtoms = 2000;
// A direct row may have so many candidates, images included.
constexpr unsigned kDirectCandidates = 8192;
// A lane has room for so many hits: an odd number, which spreads the lanes over the banks. Lanes
// share a row until each is likely to have the second number, or up to the third in all.
constexpr int kLaneHits = 25, kUsualLaneHits = 12, kDirectLanes = 1 << 17;

// A warp takes so many atoms of a batch without cells.
constexpr int kMoleculeCentres = 8;

// The sort by bin cuts the atoms into so many stretches, or fewer if they would be too short, or a
// multiple if too long.
constexpr int kBusyStretches = 128, kShortestStretch = 512, kLongestUsualStretch = 8192;
// It aims at so many buckets, whose entries have a number of bits between the last two.
constexpr int kBusyBuckets = 512, kFewestBucketBits = 7, kMostUsualBucketBits = 11;
// From so many atoms on, a lone system is worth sampling for where its cell starts.
constexpr int kFewestCentredAtoms = 1 << 15;

// A half shell has so many centres, and a block so many warps to walk them.
constexpr int kShellCentres = 16, kShellWarps = 4;
// Up to so many warps share a shell, until about the second number have work. More do if some shell
// has more bins than the third.
constexpr unsigned kMostShellParts = 8, kBusyShellWarps = 2640, kManyImages = 1000;
// A tile of a last, short wave has at most so many.
constexpr unsigned kMostTailParts = 6;
// A walk of up to so many waves takes its tickets early. For each so many slots, a warp stays on to
// pad.
constexpr unsigned kShortWalkWaves = 2, kSlotsPerPadder = 1024;
// So many warps share the shells of a large system with so many atoms in a bin, which count double
// in a full list. That keeps the stores of all the warps closer together.
constexpr unsigned kDenseShellParts = 3, kFewestDenseAtoms = 4096, kDenseOccupancy = 36;
// With more atoms than the first number, the outputs push the bins out of the cache. They are then
// fetched so many places ahead.
constexpr unsigned kMostCachedAtoms = 150'000, kPlacesAhead = 8192;
// The walk has this percentage of the most shared memory that a multiprocessor can be given.
constexpr unsigned kShellCarveout = 85;
// A warp holds the hits of so many chunks between counting and writing. The first few are on chip:
// the most in float32 without a selection, and otherwise the fewest.
constexpr unsigned kHeldChunks = 24, kMostChunksOnChip = 7, kFewestChunksOnChip = 3;

// An unordered list of one system up to this size takes one launch. Its blocks have the first
// number of threads, and the second if the atoms are more than those.
constexpr int kAllPairsAtoms = 1200, kFewAllPairsThreads = 512, kAllPairsThreads = 640;
// One block takes this many pairs of atoms without a lattice, and pads this many slots, sooner than
// several blocks could meet. A warp holds so many sifted pairs.
constexpr int kPairsPerBlock = 5632, kSlotsPerBlock = 1 << 15, kKeptPairs = 192;

// Tiles are made smaller until they would keep about this many warps busy.
constexpr unsigned kBusyWarps = 2368;
// A few atoms can have millions of pairs, which the host cannot foresee.
constexpr int kLeastRowBlocks = 128;
// The most bins from a group's first centre to its last.
constexpr int kTileSpan = 32;
// With more candidates, a group's rows are deferred. Deferred rows are cut into so many parts in
// all, and a warp holds so many of their hits.
constexpr unsigned kMostSortedCandidates = 6144, kDeferredParts = 4096;
constexpr int kRowQueue = 256;
// Bins are halved along x, up to twice while they would keep the first number of atoms on average,
// and twice more while they would keep the second.
constexpr unsigned kFineOccupancy = 2, kFinestOccupancy = 4;

// The tree's search: its warps in a block, the most queries that a warp takes in a row, and the
// fewest and most hits that it holds.
constexpr int kTreeWarps = 4, kTreeTile = 16, kFewestHeld = 128, kMostHeld = 1024;

// So few atoms are put in the curve's order by counting, which takes one launch.
constexpr int kMostRanked = 4096;

// So few nearest are sought a leaf at a time, among at least so many atoms, or when
// `Algorithm::CellList` asks for the ways of a large system.
constexpr int kMostByLeaf = 32, kFewestAtomsByLeaf = 1 << 14;

// Stores start at a multiple of this many slots, so that they cover whole sectors.
constexpr int kStoreAlignment = 8;
// Where there is much padding, a warp fills so many slots in a row.
constexpr int kFillingRun = 256;

static_assert(kDirectAtomsInBatch <= kDirectAtoms && kDirectAtoms <= kMostDirectAtoms);
static_assert(kMostDirectAtoms <= kDirectCandidates);
static_assert(kAllPairsAtoms < 1 << 11, "a sifted pair has 11 bits for each atom");
static_assert(kKeptPairs >= 32 && kFewestHeld >= 64, "a round must fit");
static_assert((kStoreAlignment & (kStoreAlignment - 1)) == 0 && kStoreAlignment <= 32);

} // namespace tchn
