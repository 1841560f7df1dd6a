// A call of a list with a skin. Every step is queued each time, and the device decides which run:
//
// 1. `follow_atoms` says whether the candidates still serve.
// 2. If not, the wider search finds new ones, and `adopt_candidates` packs them.
// 3. They are sifted, unless that search has failed or a table has a fault.
// 4. In that case a fresh search writes the outputs and the status instead.
#include "cuda/derive/candidates.cuh"

namespace tchn {
namespace {

// Brings the copy up to date, and says whether this thread's share of it had changed.
template <typename Word>
__device__ bool update_copy(const WatchedBytes& watched, int64_t first, int64_t end) {
    const Word* now = reinterpret_cast<const Word*>(watched.now);
    Word* then = reinterpret_cast<Word*>(watched.then);
    bool has_changed = false;
    for (int64_t at = first + grid_thread(); at < end; at += grid_threads()) {
        if (const Word word = now[at]; word != then[at])
            then[at] = word, has_changed = true;
    }
    return has_changed;
}

__device__ bool update_copy(const WatchedBytes& watched) {
    const int64_t words = uintptr_t(watched.now) % 8 == 0 ? watched.bytes / 8 : 0;
    const bool has_changed = update_copy<uint64_t>(watched, 0, words);
    return update_copy<uint8_t>(watched, 8 * words, watched.bytes) || has_changed;
}

__device__ bool is_active(const Input& input, int atom) {
    return !input.tensors.active || input.tensors.active[atom];
}

// Whether a search would find no fault in this thread's share of the types, their table and radii.
__device__ bool has_sound_selection(const Input& input) {
    const Addresses& given = input.tensors;
    const int count = input.type_count;
    bool is_sound = true;
    for (int entry = grid_thread(); entry < count * count; entry += grid_threads()) {
        const double cutoff = given.type_cutoffs[entry];
        const double mirror = given.type_cutoffs[entry % count * count + entry / count];
        is_sound &= cutoff >= 0 && cutoff <= input.max_type_cutoff &&
                    (input.options.full || cutoff == mirror);
    }
    if (const int atom = grid_thread(); atom < input.atoms && is_active(input, atom)) {
        is_sound &= !given.types || uint64_t(given.types[atom]) < count;
        is_sound &= !given.radii || (given.radii[atom] >= 0 && isfinite(given.radii[atom]));
    }
    return is_sound;
}

// A thread for each atom.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    follow_atoms(const __grid_constant__ Skin job, const __grid_constant__ SkinMemory<T> memory) {
    const Input& input = job.input;
    bool holds = job.control->is_built;
    if (const int atom = grid_thread(); atom < input.atoms) {
        const Vec<T> position = load_row<T>(input.tensors.positions, atom);
        const int64_t system = cell_index(input, atom);
        Vec<double> wrap = {};
        holds &= uint64_t(system) < input.grids;
        if (holds && is_active(input, atom)) {
            const Strain strain(memory.earlier_cells[system], present_cell(input, system),
                                input.cutoff, job.reach);
            holds = strain.follow(memory.earlier_positions[atom].template as<double>(),
                                  position.template as<double>(), wrap);
        }
        const bool is_wrapped = holds && max_abs(wrap) != 0;
        // An exclusion's shift means another image once an atom has been wrapped.
        holds &= !(is_wrapped && input.tensors.exclusion_shifts);
        memory.movers[atom] = {position, is_wrapped ? Entry::kShifted : 0};
        memory.wraps[atom] = is_wrapped ? pack_shift(wrap.as<int>()) : 0;
    }
    for (int system = grid_thread(); system < input.grids; system += grid_threads())
        memory.cells[system] = present_cell(input, system);
    for (const WatchedBytes& watched : job.watched)
        holds &= watched.bytes == 0 || !update_copy(watched);
    if (__syncthreads_or(!holds) && threadIdx.x == 0)
        job.control->rebuild = 1;
    if (!has_sound_selection(input))
        job.control->is_suspect = 1;
}

// By one thread, after the wider search.
__device__ void decide(const Skin& job) {
    SkinControl& control = *job.control;
    if (control.rebuild) {
        const Report report = control.report;
        control.is_built = report.fault == 0;
        volatile SkinNotes& notes = *job.notes;
        notes.required = report.fault >> 32 == int(FaultKind::CountStopped) ? -1 : report.required;
        notes.rebuilds = ++control.rebuilds;
    }
    control.afresh = !control.is_built || control.is_suspect;
}

template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    adopt_candidates(const __grid_constant__ Candidates<T, false> all, const Chain chain) {
    const Skin& job = all.job;
    const SkinMemory<T>& memory = all.memory;
    admit_next_kernel();
    chain.clear();
    if (grid_thread() == 0)
        decide(job);
    if (!job.control->rebuild)
        return;
    for (int atom = grid_thread(); atom < job.input.atoms; atom += grid_threads()) {
        memory.earlier_positions[atom] = memory.movers[atom].position;
        memory.movers[atom].mark = 0, memory.wraps[atom] = 0;
    }
    for (int system = grid_thread(); system < job.input.grids; system += grid_threads())
        memory.earlier_cells[system] = EarlierCell(memory.cells[system]);
    const int64_t count = sound_slots(all.report(), all.slots());
    for (int64_t slot = grid_thread(); slot < count; slot += grid_threads()) {
        const int i = all.firsts()[slot], first_row = all.firsts()[slot - lane_id()];
        const Vec<int> shift = load_row<int>(job.candidates.shifts, slot);
        unsigned& entry = all.entries[slot];
        entry = Entry::pack(entry, (shift.x | shift.y | shift.z) != 0, i - first_row);
        if (lane_id() == 0)
            memory.first_rows[slot / kWarp] = i;
    }
}

// A warp for each row leaves a key only with the nearest candidates. A lane reads only its own.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    pick_nearest(const __grid_constant__ Candidates<T, true> all) {
    await_previous_kernel();
    admit_next_kernel();
    const unsigned atom = blockIdx.x * kBlockWarps + warp_in_block();
    if (all.is_idle() || atom >= all.job.input.atoms)
        return;
    const unsigned first = all.offsets()[atom], length = all.offsets()[atom + 1] - first;
    const unsigned most = all.job.input.options.max_neighbors;
    Key<T>* keys = all.keys() + first;
    for (unsigned at = lane_id(); at < length; at += kWarp) {
        const KeptPair<T> pair = all.pair(first + at, all.entry(first + at));
        const T distance = sqrt(dot(pair.delta, pair.delta));
        Key<T> key;
        memcpy(&key, &distance, sizeof key);
        keys[at] = all.is_listed(pair) ? key : kUnlisted<T>;
    }
    const auto count_below = [&](Key<T> bound) {
        unsigned below = 0;
        for (unsigned at = lane_id(); at < length; at += kWarp)
            below += keys[at] < bound;
        return warp_sum(below);
    };
    if (count_below(kUnlisted<T>) <= most)
        return;
    // The largest bound with at most `most` below it, unless one with just that many comes first.
    Key<T> bound = 0;
    unsigned ties = most;
    for (Key<T> bit = kUnlisted<T> / 4 + 1; bit != 0 && ties != 0; bit /= 2) {
        if (const unsigned below = count_below(bound | bit); below <= most)
            bound |= bit, ties = most - below;
    }
    for (unsigned at = lane_id(); at < length + lane_id(); at += kWarp) {
        const Key<T> key = at < length ? keys[at] : kUnlisted<T>;
        const unsigned tied = __ballot_sync(kAllLanes, key == bound);
        if (at < length && (key > bound || (key == bound && rank_in(tied) >= ties)))
            keys[at] = kUnlisted<T>;
        ties -= min(ties, __popc(tied));
    }
}

template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    finish_skin(const __grid_constant__ Candidates<T, false> all,
                const __grid_constant__ Sieve sieve) {
    await_previous_kernel();
    if (grid_thread() == 0)
        all.job.control->rebuild = all.job.control->is_suspect = 0;
    if (!all.is_idle())
        finish_sifting<T>(all, all.job.sifted, sieve, all.job.errand);
}

template <typename T>
int follow(const Skin& job) {
    Launcher launch = launcher_for(job.errand);
    launch(follow_atoms<T>, blocks_for(job.input.atoms, kBlockThreads), kBlockThreads, job,
           SkinMemory<T>(job.input, job.candidates.slots, job.memory));
    return launch.error;
}

template <typename T>
int sift_candidates(const Skin& job) {
    const Input& input = job.input;
    const int64_t room = job.candidates.slots;
    const Candidates<T, false> plain = {job, {input, room, job.memory}};
    const Candidates<T, true> selected = {job, plain.memory};
    const Sieve sieve(room, job.errand.multiprocessors, job.errand.scratch);
    Launcher launch = launcher_for(job.errand);
    launch(adopt_candidates<T>,
           std::min<int64_t>(blocks_for(room, 4 * kBlockThreads),
                             launch.resident<adopt_candidates<T>, kBlockThreads>()),
           kBlockThreads, plain, sieve.chain);
    if (job.keys)
        launch(pick_nearest<T>, blocks_for(input.atoms, kBlockWarps), kBlockThreads, selected);
    if (job.keys || input.options.min_cutoff > 0 || input.tensors.types || input.tensors.radii)
        launch(sift<T, Candidates<T, true>>, sieve.chain.tiles, kBlockThreads, selected, job.sifted,
               sieve);
    else
        launch(sift<T, Candidates<T, false>>, sieve.chain.tiles, kBlockThreads, plain, job.sifted,
               sieve);
    launch(finish_skin<T>, finishing_blocks(job.sifted, job.errand), kBlockThreads, plain, sieve);
    return launch.error;
}

} // namespace

int64_t tchn_skin_bytes(const Input* input, int64_t room) {
    return input->positions_f64 ? SkinMemory<double>(*input, room, nullptr).bytes
                                : SkinMemory<float>(*input, room, nullptr).bytes;
}

int tchn_skin_follow(const Skin* job) {
    return job->input.positions_f64 ? follow<double>(*job) : follow<float>(*job);
}

int tchn_skin_sift(const Skin* job) {
    return job->input.positions_f64 ? sift_candidates<double>(*job) : sift_candidates<float>(*job);
}

} // namespace tchn
