//! The memory of a skin's candidates, and the launches of one call on it.

use std::mem::offset_of;
use std::ptr::null_mut;
use std::sync::Arc;

use tch::{Kind, Tensor};

use super::errand::{bytes, errand, sift_scratch, sifted};
use super::notes::Notes;
use crate::base::Result;
use crate::cuda::job::{Job, address};
use crate::cuda::pinned::PinnedFlag;
use crate::cuda::search::{new_frame, new_long_chunks, target};
use crate::cuda::stream::Queue;
use crate::ffi::derive::{self as kernels, SkinControl, WatchedBytes};
use crate::ffi::kernels::{Input, Output, Pass, Search, tchn_search};
use crate::layout::Outputs;
use crate::request::{Request, WATCHED, Wider, most_candidates};

/// It serves one stream or one graph, so that nothing races for it.
pub(super) struct Store {
    pub wider: Wider,
    pub notes: Arc<Notes>,
    /// The wider search's, without room for deltas and distances.
    list: Outputs,
    control: Tensor,
    memory: Tensor,
    watched: [Option<Tensor>; WATCHED],
}

// SAFETY: only the holder of its list's lock uses the tensors. Others just keep them alive.
unsafe impl Sync for Store {}

impl Store {
    /// `input` is that of a fresh search for `request`.
    pub fn new(
        request: &Request,
        input: &Input,
        wider: Wider,
        room: usize,
        queue: &Queue,
    ) -> Result<Self> {
        let empty = |shape: &[i64], kind| Tensor::f_empty(shape, (kind, request.device));
        let list = Outputs {
            pairs: empty(&[2, room as i64], Kind::Int)?,
            shifts: Some(empty(&[room as i64, 3], Kind::Int)?),
            slots: room,
            batch: None,
            ..Outputs::allocate(&wider.request(request, None)?, 0, new_frame(request)?)?
        };
        let mut watched = <[Option<Tensor>; WATCHED]>::default();
        for (copy, count) in watched.iter_mut().zip(wider.bytes) {
            *copy = count.map(|count| bytes(count, queue)).transpose()?;
        }
        // SAFETY: a stream proves that the kernels are linked, and this one only does arithmetic.
        let memory =
            bytes(unsafe { kernels::tchn_skin_bytes(input, room as i64) } as usize, queue)?;
        let control = bytes(size_of::<SkinControl>(), queue)?.f_zero_()?;
        let notes = Arc::new(Notes::new(queue.stream.gpu)?);
        Ok(Self { wider, notes, list, control, memory, watched })
    }

    pub fn room(&self) -> usize {
        self.list.slots
    }

    /// Queues the steps that `csrc/cuda/derive/skin.cu` lists. `fresh` is the request's own search,
    /// and the store was made for its shape. Never waits.
    pub fn search(
        self: &Arc<Self>,
        request: &Request,
        mut fresh: Job,
        queue: &Queue,
    ) -> Result<(Outputs, PinnedFlag)> {
        let (gpu, room, size) = (queue.stream.gpu, self.room(), request.size.unwrap_or(0));
        let wider_request = self.wider.request(request, Some(room))?;
        let wider = Job::new(&wider_request, queue, most_candidates(size).max(room))?;
        // Everything is allocated first, since a call that stopped halfway would leave stale state.
        let floats = |count| bytes(count * request.kind.elt_size_in_bytes(), queue);
        let (deltas, distances) = (floats(3 * room)?, floats(room)?);
        let wider_scratch = new_long_chunks(&wider_request, &self.list)?;
        let outputs = Outputs::allocate(request, size, new_frame(request)?)?;
        let (long_chunks, scratch) =
            (new_long_chunks(request, &outputs)?, sift_scratch(room, queue)?);
        let job = kernels::Skin {
            input: fresh.input,
            reach: self.wider.reach(),
            control: self.control.data_ptr().cast(),
            notes: self.notes.address(),
            candidates: sifted(&self.list, None).columns,
            memory: self.memory.data_ptr(),
            watched: self.watched(&fresh.input),
            keys: request.options.max_neighbors.map_or(null_mut(), |_| distances.data_ptr()),
            sifted: sifted(&outputs, None),
            errand: errand(&outputs.status, &fresh.flag, &scratch, queue)?,
        };
        let candidates = Output {
            deltas: deltas.data_ptr(),
            distances: distances.data_ptr(),
            ..target(&wider_request, &self.list, wider_scratch.as_ref())
        };
        let in_control = |offset| self.control.data_ptr().wrapping_byte_add(offset);
        let rebuild = Search {
            status: in_control(offset_of!(SkinControl, report)).cast(),
            only_if: in_control(offset_of!(SkinControl, rebuild)).cast(),
            ..wider.search(Pass::Whole, &self.list.status, candidates)?
        };
        let asked = target(request, &outputs, long_chunks.as_ref());
        let afresh = Search {
            only_if: in_control(offset_of!(SkinControl, afresh)).cast(),
            ..fresh.search(Pass::Whole, &outputs.status, asked)?
        };
        fresh.flag.keep(self.clone());
        // SAFETY: every tensor has the size that its request implies. The flag keeps the store, and
        // torch's allocator reuses none of the rest ahead of this stream.
        unsafe {
            gpu.launch(|| kernels::tchn_skin_follow(&job))?;
            gpu.launch(|| tchn_search(&rebuild))?;
            gpu.launch(|| kernels::tchn_skin_sift(&job))?;
            gpu.launch(|| tchn_search(&afresh))?;
        }
        fresh.flag.adopt(wider.flag);
        fresh.flag.record(queue)?;
        Ok((outputs, fresh.flag))
    }

    /// In the order of `request::watched`.
    fn watched(&self, Input { tensors, .. }: &Input) -> [WatchedBytes; WATCHED] {
        let now: [*const u8; WATCHED] = [
            tensors.batch.cast(),
            tensors.centers,
            tensors.groups.cast(),
            tensors.active,
            tensors.exclusions.cast(),
            tensors.exclusion_shifts.cast(),
        ];
        std::array::from_fn(|place| WatchedBytes {
            now: now[place],
            then: address(self.watched[place].as_ref()),
            bytes: self.wider.bytes[place].unwrap_or(0) as i64,
        })
    }
}
