// Sorts the atoms by bin.
#pragma once

#include "cuda/core/launch.cuh"
#include "cuda/index/workspace.cuh"

namespace tchn {

// The first kernel of a search of one large system.
template <typename T>
void start_binning(const Search& search, Workspace<T>& work, Launcher& launch);

// The second kernel of any search that may need bins. It also hashes the exclusions.
template <typename T>
void finish_binning(const Search& search, const Workspace<T>& work, Launcher& launch);

} // namespace tchn
