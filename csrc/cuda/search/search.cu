// The search's entry points.
#include "cuda/search/sequence.cuh"

using namespace tchn;

int64_t tchn::tchn_scratch_bytes(const Input* input, int64_t capacity) {
    return input->positions_f64 ? scratch_bytes<double>(*input, capacity)
                                : scratch_bytes<float>(*input, capacity);
}

int tchn::tchn_search(const Search* search) {
    return search->input.positions_f64 ? Sequence<double>{*search}.run()
                                       : Sequence<float>{*search}.run();
}
