// How the sort by bin is divided among blocks: first by stretches of atoms, and then by buckets of
// the table's entries. The sorted order does not depend on either.
#pragma once

#include "abi/kernels.h"
#include "cuda/core/launch.cuh"
#include "cuda/core/warp.cuh"

namespace tchn {

struct Buckets {
    // A block has a word of shared memory for each bucket, and later for each entry of one. Every
    // GPU has room for the first number, and gives the second without being asked.
    static constexpr unsigned kMostWords = 15 << 10, kMostSettlingWords = 11 << 10;
    // A member of a bucket is a word: its atom within the stretch, above its entry in the bucket.
    static constexpr unsigned kEntryBits = 13, kMostStretches = 1024;
    // While a bucket is settled, each stretch has two words before those of the entries.
    static constexpr unsigned kLeadingWords = 2 * kMostStretches;
    static_assert(MAX_ATOMS >> kEntryBits < kMostWords - 1);
    static_assert(MAX_ATOMS / kMostStretches < 1 << (32 - kEntryBits));
    static_assert(kLeadingWords + (1 << kEntryBits) < kMostSettlingWords);

    unsigned stretch, stretches; // the atoms in one, and their number
    unsigned runs = 4 * kWarp;   // that number, rounded up to a power of two and whole rounds
    unsigned bits = kFewestBucketBits, count;
    unsigned spreading_words, settling_words;

    explicit Buckets(int64_t atoms) {
        const int64_t waves = blocks_for(atoms, kBusyStretches * kLongestUsualStretch);
        const int most = std::min<int64_t>(waves * kBusyStretches, kMostStretches);
        stretch = std::max<int64_t>(blocks_for(atoms, most), kShortestStretch);
        stretches = blocks_for(atoms, stretch);
        while (runs < stretches)
            runs *= 2;
        while (atoms >> bits >= (bits < kMostUsualBucketBits ? kBusyBuckets : kMostWords - 1))
            ++bits;
        count = blocks_for(atoms, width());
        spreading_words = count + 1 + (count + stretch < kMostWords ? stretch : 0);
        // Crowded buckets too should fit on chip.
        settling_words = std::min(kLeadingWords + std::max(3 * width(), 2048u), kMostSettlingWords);
    }

    // The entries in a bucket.
    __host__ __device__ unsigned width() const { return 1 << bits; }

    // Each stretch says where each bucket's members start in it, and where the last one's end.
    int64_t offsets() const { return int64_t{stretches} * (count + 1); }
};

} // namespace tchn
