// Constants chosen by measurement on an H100. None changes a result.
#pragma once

namespace tchn {

// Centres that a warp tests at once. At most 24, so that a hit mask and a candidate share a word.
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
// In a batch without a lattice, systems this small are not binned. At most 64.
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

} // namespace tchn
