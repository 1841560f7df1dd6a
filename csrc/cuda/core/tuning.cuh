// Constants chosen by measurement on an H100. None changes a result.
#pragma once

namespace tchn {

// Centres that a warp tests at once.
constexpr int kTileSize = 20;
constexpr int kSearchWarps = 4;
template <typename T>
constexpr int kSearchBlocksPerSm = sizeof(T) == 4 ? 7 : 5;
// With fewer tiles than warps, up to this many warps share a tile's candidates.
constexpr unsigned kMaxWarpsPerTile = 8;
// Candidates with hits that a warp holds before it must write.
constexpr int kQueuedCandidates = 128;
// Stores start at a multiple of this many slots, so that they cover whole sectors.
constexpr int kStoreAlignment = 8;
// In a batch without a lattice, systems this small are not binned.
constexpr int kSmallSystem = 64;

constexpr int kMoleculeAtoms = 128; // per block
constexpr int kMoleculeThreads = 512;
// Bins of a periodic system are widened if they would hold fewer atoms than this on average.
constexpr float kLeastOccupancy = 6;

constexpr int kAllPairsAtoms = 1200;
constexpr int kAllPairsThreads = 1024;
// Pairs of atoms that one block sifts; enough for 100 atoms to need one launch.
constexpr int kPairsPerBlock = 5632;
// Up to this many slots, one block pads them sooner than another kernel would.
constexpr int kSlotsPerBlock = 1 << 15;

static_assert(kTileSize <= 24 && kQueuedCandidates <= 256, "a mask and a candidate share a word");
static_assert(kTileSize % 4 == 0, "centres are tested four at a time");
static_assert(kQueuedCandidates >= 32, "a round's candidates must fit the queue");
static_assert((kStoreAlignment & (kStoreAlignment - 1)) == 0 && kStoreAlignment <= 32);
static_assert(kSmallSystem <= 64 && (kSmallSystem & (kSmallSystem - 1)) == 0,
              "a mask has a bit for half a system, whose ends are found by halving");
static_assert(kMoleculeAtoms <= 256 && kMoleculeThreads % kMoleculeAtoms == 0,
              "a block's atom takes one byte");
static_assert(kAllPairsAtoms <= 1 << 16, "two atoms share a word");

} // namespace tchn
