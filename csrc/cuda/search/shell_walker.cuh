// One warp's way through the tasks of an unordered list. It counts a task's pairs and holds the
// hits. It writes them after counting its next task, by when those before have all been counted.
//
// This loop just fits the instruction cache of an H100. A quarter more code costs up to a tenth of
// the time.
#pragma once

#include "cuda/search/counting.cuh"
#include "cuda/search/pair_queue.cuh"

namespace tchn {

// A lane's part of a chunk, between counting and writing.
struct alignas(8) HeldChunk {
    static constexpr unsigned kLeaderBit = 27, kHasImage = 1u << 31;
    static_assert(MAX_ATOMS < 1 << kLeaderBit && kShellCentres <= kHasImage >> kLeaderBit);
    unsigned bits, hits;

    __device__ static HeldChunk of(const Chunk& chunk) {
        return {chunk.first | chunk.leader << kLeaderBit | (chunk.image != 0 ? kHasImage : 0),
                chunk.hits};
    }

    __device__ unsigned first() const { return bits % (1 << kLeaderBit); }
    __device__ unsigned leader() const { return bits % kHasImage >> kLeaderBit; }
    __device__ bool has_image() const { return bits >= kHasImage; }
};

// What a lane holds in local memory, since few tasks need it.
struct Surplus {
    HeldChunk chunks[kHeldChunks - kFewestChunksOnChip];
    Shift images[kHeldChunks];
};

// As much of a task as a warp can hold. It is kept on chip, which leaves the registers to the
// tests.
struct alignas(16) Stint {
    unsigned task;
    unsigned successor; // in a short walk
    unsigned chunks;    // one more than fit, if the task goes on
    bool has_wraps;
    ShellCursor rest; // where it does
};

template <typename T, bool kSelects>
struct WalkerMemory {
    static constexpr unsigned kChunksOnChip =
        sizeof(T) == 4 && !kSelects ? kMostChunksOnChip : kFewestChunksOnChip;

    struct Both {
        HalfShellMemory shell;
        QueueMemory<T> queue;
    };
    union Either {
        HalfShellMemory shell;
        QueueMemory<T> queue;
    };

    // A selection needs the queue during the walk.
    std::conditional_t<kSelects, Both, Either> current;
    HeldChunk held[2][kChunksOnChip][kWarp];
    Stint stints[2];
    KnownSystem system;
    KnownCell cell;

    // A lone system is learnt at once, while its atoms are still being sorted.
    __device__ void start(const Input& input, const Workspace<T>& work) {
        if (lane_id() == 0)
            system.forget(), cell.forget();
        __syncwarp();
        if (work.extents)
            return;
        if (lane_id() == 0)
            system.learn(input, *work.grids, {0, unsigned(input.atoms)});
        cell.of(*work.grids);
    }
};

// `kSelects` if a selection must look at each pair.
template <typename T, typename Index, bool kSelects>
struct ShellWalker {
    static constexpr unsigned kChunksOnChip = WalkerMemory<T, kSelects>::kChunksOnChip;

    const Search& search;
    const Workspace<T>& work;
    WalkerMemory<T, kSelects>& memory;
    const TileParts& parts;
    const Chain chain;
    Meter meter = {search.input, *work.counters};
    unsigned side = 0;  // which of the two stints that are held is at hand
    unsigned taken = 0; // tasks

    __device__ bool is_short() const {
        return chain.tiles <= kShortWalkWaves * grid_threads() / kWarp;
    }

    // Takes tasks from `first` on while there are any. Returns how many warps have run out of them
    // before.
    __device__ unsigned run(unsigned first, unsigned& tickets) {
        const bool fills = search.pass == Pass::Fill;
        Surplus surplus[2];
        int64_t next = -1; // the slot where a task goes on
        if (lane_id() == 0)
            other().task = chain.tiles, other().chunks = 0;
#pragma unroll 1
        for (unsigned task = first;;) {
            const bool is_new = next < 0, exists = task < chain.tiles;
            const ShellCursor from = is_new ? ShellCursor::start() : stint().rest;
            __syncwarp();
            if (lane_id() == 0)
                stint().task = task, stint().chunks = 0;
            __syncwarp();
            if (exists && !meter.stopped)
                find(task, from, surplus[side], is_new && !fills);
            if (is_new) {
                if (exists)
                    end_count(tickets, !fills);
                side ^= 1, taken += exists;
            }
            __syncwarp();
            const bool writes = stint().chunks != 0 && search.pass != Pass::Count;
            if (writes)
                write(surplus[side], next);
            task = stint().task;
            if (writes && stint().chunks > kHeldChunks && next < search.output.slots)
                continue;
            if (other().task >= chain.tiles)
                return other().task - chain.tiles;
            task = is_short() ? other().successor : add_for_warp(&tickets, 1u), next = -1;
        }
    }

private:
    __device__ Stint& stint() const { return memory.stints[side]; }
    __device__ Stint& other() const { return memory.stints[side ^ 1]; }

    // A walk that `counts` goes on to the task's end. Chunks that it has no room for are found
    // again.
    __device__ void find(unsigned task, ShellCursor from, Surplus& surplus, bool counts) {
        const unsigned first = parts[task].tile * kShellCentres;
        unsigned chunks = 0;
        PairQueue<T> queue = {search, work, memory.current.queue, first, true};
        if (kSelects)
            queue.open();
        HalfShell<T> shell = {search.input, work, memory.current.shell, memory.system, first};
        meter.own = meter.examined = 0;
        shell.walk([&] { return parts[stint().task].share; }, from,
                   [&](Chunk chunk, ShellCursor at) {
                       if (!__any_sync(kAllLanes, chunk.hits != 0))
                           return true;
                       if (kSelects)
                           meter.examined += __popc(chunk.hits), chunk.hits = queue.select(chunk);
                       meter.own += __popc(chunk.hits);
                       if (rarely(chunks >= kHeldChunks)) {
                           if (chunks == kHeldChunks && lane_id() == 0)
                               stint().rest = at;
                           chunks = kHeldChunks + 1;
                           return counts && (meter.look(), !meter.stopped);
                       }
                       if (chunks < kChunksOnChip)
                           memory.held[side][chunks][lane_id()] = HeldChunk::of(chunk);
                       else
                           surplus.chunks[chunks - kChunksOnChip] = HeldChunk::of(chunk);
                       if (chunk.image != 0)
                           surplus.images[chunks] = chunk.image;
                       return ++chunks, true;
                   });
        const bool has_wraps = __any_sync(kAllLanes, shell.flags & kWrapped);
        if (lane_id() == 0)
            stint().chunks = chunks, stint().has_wraps = has_wraps;
    }

    // A short walk takes its next ticket while it waits for the post. In a long one, tickets taken
    // so early would set the warps' stores further apart.
    __device__ void end_count(unsigned& tickets, bool posts) {
        const unsigned successor = is_short() ? add_in_first_lane(&tickets, 1u) : 0;
        if (posts) {
            const Count pairs = meter.end_task();
            // A count that has stopped says so by its size.
            chain.post(stint().task, meter.stopped ? 2 * MAX_PAIRS : pairs);
        }
        if (lane_id() == 0)
            stint().successor = successor;
    }

    // A negative `next` is yet to be learnt, which is left until the first pairs are queued.
    __device__ void write(const Surplus& surplus, int64_t& next) const {
        const unsigned end = min(stint().chunks, kHeldChunks);
        const auto held = [&](unsigned number) {
            number = min(number, end - 1);
            // Read in any case, or this would have to wait for the load below.
            const volatile HeldChunk& on_chip =
                memory.held[side][min(number, kChunksOnChip - 1)][lane_id()];
            HeldChunk chunk = {on_chip.bits, on_chip.hits};
            if (number >= kChunksOnChip)
                chunk = surplus.chunks[number - kChunksOnChip];
            return chunk;
        };
        // Local memory is far away, and a chunk's partners can be asked for only once it is here.
        HeldChunk chunk, upcoming = memory.held[side][0][lane_id()];
        const auto fetch = [&](unsigned number) {
            chunk = upcoming, upcoming = held(number + 1);
            return Partners<T>(work, chunk.first(), chunk.has_image() ? surplus.images[number] : 0);
        };
        Partners<T> partners = fetch(0);
        PairQueue<T> queue = {search, work, memory.current.queue,
                              parts[stint().task].tile * kShellCentres, stint().has_wraps};
        queue.open();
#pragma unroll 1
        for (unsigned number = 0; number < end;) {
            const unsigned leader = from_lane(chunk.leader(), 0);
            // Another group may be of another system.
#pragma unroll 1
            do {
                const unsigned hits = chunk.hits;
                queue.stage(chunk.first(), hits, partners);
                // Asked for now, since a load that follows the stores waits behind them.
                partners = fetch(min(++number, end - 1));
                queue.enlist(hits);
            } while (number < end && queue.has_room(chunk.hits) &&
                     from_lane(chunk.leader(), 0) == leader);
            if (next < 0) {
                const Count before = chain.before(stint().task);
                next = own_pairs(search.input) + (before << search.input.options.full);
            }
            if (next >= search.output.slots)
                return;
            queue.template write<Index>(leader, memory.cell, next);
        }
    }
};

} // namespace tchn
