// Constants chosen by measurement on an H100. Some change an unordered list's order; none changes
// its pairs.
#pragma once

namespace tchn {

constexpr int kBlockWarps = 8, kBlockThreads = 32 * kBlockWarps;
constexpr int kWritingWarps = 4, kWritingThreads = 32 * kWritingWarps;

// The writing blocks whose queues fit one multiprocessor's shared memory: Turing has 64 KiB, the
// data centre chips 164 or more, and the rest 100. More than four would spill registers, which
// costs most where the queues leave little cache.
#if __CUDA_ARCH__ == 750
constexpr int kWritingBlocksPerSm = 1;
#elif __CUDA_ARCH__ == 860 || __CUDA_ARCH__ == 890 || __CUDA_ARCH__ >= 1200
constexpr int kWritingBlocksPerSm = 2;
#else
constexpr int kWritingBlocksPerSm = 4;
#endif
constexpr int kCooperatingBlocksPerSm = 2;
// The most blocks of the first kernel, and of one that sums counts.
constexpr int kMaxPreparingBlocks = kBlockThreads;
constexpr int kMaxSummingBlocks = 992;

// Systems up to this size are searched without bins: alone or in a small batch, in a large batch,
// and when `Algorithm::AllPairs` asks for it.
constexpr int kDirectAtoms = 1200;
constexpr int kDirectAtomsInBatch = 512;
constexpr int kMostDirectAtoms = 2000;
// A direct row may have so many candidates, images included. Lanes share rows, up to so many in
// all.
constexpr unsigned kDirectCandidates = 8192;
constexpr int kDirectLanes = 50000;
// Rows with images differ more, so they get eight lanes each, up to so many in all.
constexpr int kUnevenLanes = 1 << 17;

constexpr int kAllPairsThreads = 512;
// One block takes this many pairs of atoms without a lattice, and pads this many slots, sooner than
// several blocks could meet.
constexpr int kPairsPerBlock = 5632, kSlotsPerBlock = 1 << 15;

// With fewer tiles than `kLeastTiles`, those of rows are halved, and the others cut into parts.
constexpr unsigned kTileSize = 16, kLeastTiles = 1000;
// The most bins from a group's first centre to its last.
constexpr int kTileSpan = 16;
// With more candidates, a group's rows are deferred. Deferred rows are cut into so many parts in
// all.
constexpr unsigned kMostTileCandidates = 16384, kDeferredParts = 4096;
// Bins are halved along x, up to twice, while they would keep this many atoms on average.
constexpr unsigned kFineOccupancy = 2;

// What a warp holds before it must write: sifted pairs of atoms, candidates with hits, and the hits
// of direct rows, of a tile's rows and of a deferred row.
constexpr int kKeptPairs = 256, kQueuedCandidates = 128;
constexpr int kDirectQueue = 1024, kTileQueue = 1536, kRowQueue = 256;
// The longest row whose nearest a tile picks.
constexpr int kPickedRow = 256;
// Stores start at a multiple of this many slots, so that they cover whole sectors.
constexpr int kStoreAlignment = 8;

static_assert(kDirectAtomsInBatch <= kDirectAtoms && kDirectAtoms <= kMostDirectAtoms);
static_assert(kMostDirectAtoms < 1 << 11, "a direct hit has 11 bits for its atom");
static_assert(kMostDirectAtoms <= kDirectCandidates && kDirectCandidates < 1 << 16,
              "a lane's pairs fit 16 bits");
static_assert(3 * kPickedRow <= kTileQueue, "a picked row and its distances fit the queue");
static_assert(kTileSize == 16, "two lanes serve each centre");
static_assert(kQueuedCandidates >= 32 && kKeptPairs >= 32, "a round must fit");
static_assert((kStoreAlignment & (kStoreAlignment - 1)) == 0 && kStoreAlignment <= 32);

} // namespace tchn
