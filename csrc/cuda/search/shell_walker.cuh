// One warp's way through the tasks of an unordered list. It counts a task's pairs and holds the
// hits. It writes them after counting its next task, by when those before have all been counted.
//
// This loop just fits the instruction cache of an H100. A tenth more code makes it much slower.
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

// As much of a task as a warp can hold.
struct Stint {
    unsigned task;
    unsigned chunks = 0; // one more than fit, if the task goes on
    bool has_wraps = false;
    Count reserved = 0; // the pairs before it, in a race
};

template <typename T, bool kSelects>
struct WalkerMemory {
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
    HeldChunk held[2][kHeldChunks][kWarp];
    ShellCursor rests[2];
    KnownSystem system;
};

// `kSelects` if a selection must look at each pair.
template <typename T, typename Index, bool kSelects>
struct ShellWalker {
    const Search& search;
    const Workspace<T>& work;
    WalkerMemory<T, kSelects>& memory;
    const TileParts parts;
    const Chain chain;
    Meter meter = {search.input, *work.counters};
    unsigned side = 0; // which of the two stints that are held is at hand

    // Takes tasks from `first` on while there are any, and returns how many it took.
    __device__ unsigned run(unsigned first, unsigned& tickets) {
        const bool fills = search.pass == Pass::Fill;
        // In local memory, since few chunks have one.
        Shift images[2][kHeldChunks];
        Stint stint = {first}, waiting = {chain.tiles};
        unsigned taken = 0;
        int64_t next = -1; // the slot where a task goes on
        if (lane_id() == 0)
            memory.system.forget();
#pragma unroll 1
        for (;;) {
            const bool is_new = next < 0, exists = stint.task < chain.tiles;
            __syncwarp();
            if (exists && !meter.stopped)
                find(stint, is_new ? ShellCursor::start() : memory.rests[side], images[side],
                     is_new && !fills);
            if (is_new) {
                if (exists && !fills)
                    post(stint);
                const Stint counted = stint;
                stint = waiting, waiting = counted, side ^= 1, taken += exists;
            }
            const bool writes = stint.chunks != 0 && search.pass != Pass::Count;
            if (writes)
                write(stint, images[side], next);
            if (writes && stint.chunks > kHeldChunks && next < search.output.slots)
                stint.chunks = 0;
            else if (waiting.task < chain.tiles)
                stint = {add_for_warp(&tickets, 1u)}, next = -1;
            else
                return taken;
        }
    }

private:
    __device__ bool races() const {
        return !search.input.options.repeatable && search.pass == Pass::Whole;
    }

    // A walk that `counts` goes on to the task's end. Chunks that it has no room for are found
    // again.
    __device__ void find(Stint& stint, ShellCursor from, Shift* images, bool counts) {
        const unsigned tile = parts.tile_of(stint.task), first = tile * kShellCentres;
        PairQueue<T> queue = {search, work, memory.current.queue, first, true};
        if (kSelects)
            queue.open();
        HalfShell<T> shell = {search.input, work, memory.current.shell, memory.system, first};
        const Share share = {stint.task - tile * parts.count, parts.count};
        meter.own = meter.examined = 0;
        shell.walk(share, from, [&](Chunk chunk, ShellCursor at) {
            if (!__any_sync(kAllLanes, chunk.hits != 0))
                return true;
            if (kSelects)
                meter.examined += __popc(chunk.hits), chunk.hits = queue.select(chunk);
            meter.own += __popc(chunk.hits);
            if (rarely(stint.chunks >= kHeldChunks)) {
                if (stint.chunks == kHeldChunks && lane_id() == 0)
                    memory.rests[side] = at;
                stint.chunks = kHeldChunks + 1;
                return counts && (meter.look(), !meter.stopped);
            }
            memory.held[side][stint.chunks][lane_id()] = HeldChunk::of(chunk);
            if (chunk.image != 0)
                images[stint.chunks] = chunk.image;
            return ++stint.chunks, true;
        });
        stint.has_wraps = __any_sync(kAllLanes, shell.flags & kWrapped);
    }

    __device__ void post(Stint& stint) {
        const Count pairs = meter.end_task();
        if (races())
            stint.reserved = add_for_warp(&work.counters->tally.pairs, pairs);
        // A count that has stopped says so by its size.
        chain.post(stint.task, meter.stopped ? 2 * MAX_PAIRS : pairs);
    }

    // A negative `next` is yet to be learnt.
    __device__ void write(const Stint& stint, const Shift* images, int64_t& next) const {
        const unsigned end = min(stint.chunks, kHeldChunks);
        HeldChunk chunk;
        const auto fetch = [&](unsigned number) {
            chunk = memory.held[side][number][lane_id()];
            return Partners<T>(work, chunk.first(), chunk.has_image() ? images[number] : 0);
        };
        Partners<T> partners = fetch(0);
        PairQueue<T> queue = {search, work, memory.current.queue,
                              parts.tile_of(stint.task) * kShellCentres, stint.has_wraps};
        queue.open();
        if (next < 0) {
            const Count before = races() ? stint.reserved : chain.before(stint.task);
            next = own_pairs(search.input) + (before << search.input.options.full);
        }
#pragma unroll 1
        for (unsigned number = 0, leader = 0; next < search.output.slots;) {
            unsigned pairs;
            const unsigned hits = queue.first_helping(chunk.hits, pairs), rest = chunk.hits ^ hits;
            // Another group may be of another system.
            if (const unsigned own = from_lane(chunk.leader(), 0);
                queue.chunks == 0 || (number < end && own == leader && queue.has_room(pairs))) {
                queue.stage(chunk.first(), hits, partners);
                const bool stays = __any_sync(kAllLanes, rest != 0);
                // Asked for now, since a load that follows the stores waits behind them.
                partners = fetch(min(number += !stays, end - 1));
                chunk.hits = stays ? rest : chunk.hits;
                queue.enlist(hits, pairs), leader = own;
            } else if (queue.template write<Index>(leader, next); number == end) {
                return;
            }
        }
    }
};

} // namespace tchn
