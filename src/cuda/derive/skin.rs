//! Chooses the store of a skin's candidates for each call, and its size.

use std::fmt;
use std::sync::Arc;

use super::notes::Notes;
use super::store::Store;
use crate::base::limits::MAX_PAIRS;
use crate::base::{Error, Result};
use crate::cuda::job::{Job, address};
use crate::cuda::pinned::PinnedFlag;
use crate::cuda::search::{new_frame, search_padded};
use crate::cuda::stream::Queue;
use crate::ffi::kernels::{Output, Pass};
use crate::layout::Outputs;
use crate::request::{Request, Wider, most_candidates};

/// Who may use a store.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Stream(usize),
    Capture(u64),
}

#[derive(Default)]
pub(crate) struct Skin {
    store: Option<(Owner, Arc<Store>)>,
    /// The candidates of a shape, as last known.
    required: Option<(Wider, usize)>,
    /// The limit that they have passed instead.
    too_many: Option<(Wider, usize)>,
    /// Of every store that may still be in use.
    notes: Vec<Arc<Notes>>,
    /// Those of the others, and the fresh searches that the host has chosen.
    earlier_rebuilds: usize,
}

impl fmt::Debug for Skin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Skin").field("rebuilds", &self.rebuilds()).finish_non_exhaustive()
    }
}

impl Skin {
    /// Of the calls that have ended.
    pub fn rebuilds(&self) -> usize {
        self.earlier_rebuilds + self.notes.iter().map(|notes| notes.rebuilds()).sum::<usize>()
    }

    /// Counts the candidates, and waits for that.
    pub fn measure(&mut self, request: &Request, wider: Wider, queue: &Queue) -> Result<()> {
        let (most, request) =
            (most_candidates(request.size.unwrap_or(0)), wider.request(request, None)?);
        let (frame, job) = (new_frame(&request)?, Job::new(&request, queue, most)?);
        let counts = Output { rows: address(frame.rows.as_ref()), ..Output::default() };
        // SAFETY: a count writes only the frame.
        unsafe { job.launch(Pass::Count, &frame.status, counts) }?;
        job.flag.wait()?;
        let outcome = job.flag.read().ok_or(Error::NotReplayed)?.outcome();
        // SAFETY: the count has ended.
        unsafe { job.flag.recycle() };
        match outcome {
            Ok(required) => self.required = Some((wider, required)),
            Err(_) => self.too_many = Some((wider, most)),
        }
        Ok(())
    }

    /// Never waits.
    pub fn search(
        &mut self,
        request: &Request,
        wider: Wider,
        queue: &Queue,
    ) -> Result<(Outputs, PinnedFlag)> {
        let (size, most) = (request.size.unwrap_or(0), most_candidates(request.size.unwrap_or(0)));
        match self.sift(request, &wider, queue) {
            Ok(Some(found)) => return Ok(found),
            Ok(None) => {}
            Err(Error::OutOfMemory { .. }) => {
                (self.store, self.too_many) = (None, Some((wider, most)))
            }
            Err(error) => {
                self.store = None;
                return Err(error);
            }
        }
        let found = search_padded(request, queue, size)?;
        self.earlier_rebuilds += 1;
        Ok(found)
    }

    fn sift(
        &mut self,
        request: &Request,
        wider: &Wider,
        queue: &Queue,
    ) -> Result<Option<(Outputs, PinnedFlag)>> {
        let fresh = || Job::new(request, queue, MAX_PAIRS);
        if let Some(capture) = &queue.capture {
            // The graph takes the store for itself. It cannot make one, whose zeroing would be replayed.
            let own = Owner::Capture(capture.id);
            let Some((owner, store)) = self.store.as_mut().filter(|(owner, store)| {
                (*owner == own || matches!(owner, Owner::Stream(_))) && store.wider == *wider
            }) else {
                return Ok(None);
            };
            *owner = own;
            return store.search(request, fresh()?, queue).map(Some);
        }
        let own = Owner::Stream(queue.stream.handle.addr());
        self.review(own, wider, most_candidates(request.size.unwrap_or(0)));
        if let Some((_, store)) = &self.store {
            return store.search(request, fresh()?, queue).map(Some);
        }
        let Some(room) = self.room_for(request, wider) else { return Ok(None) };
        let fresh = fresh()?;
        let store = Arc::new(Store::new(request, &fresh.input, wider.clone(), room, queue)?);
        self.notes.push(store.notes.clone());
        self.store.insert((own, store)).1.search(request, fresh, queue).map(Some)
    }

    /// Lets go of a store that is another's, of another shape, or nearly full.
    fn review(&mut self, own: Owner, wider: &Wider, most: usize) {
        if let Some((owner, store)) = &self.store {
            let required = store.notes.required();
            if required > most.max(store.room()) {
                self.too_many = Some((store.wider.clone(), most));
            } else if required > 0 {
                self.required = Some((store.wider.clone(), required));
            }
            let is_tight = required.saturating_add(required / 20) > store.room();
            if *owner != own || store.wider != *wider || is_tight {
                self.store = None;
            }
        }
        let unused = self.notes.extract_if(.., |notes| Arc::get_mut(notes).is_some());
        self.earlier_rebuilds += unused.map(|notes| notes.rebuilds()).sum::<usize>();
    }

    /// `None` if the candidates would be too many.
    fn room_for(&self, request: &Request, wider: &Wider) -> Option<usize> {
        const SPARE: usize = 4096;
        let (size, known) = (request.size.unwrap_or(0), |of: &&(Wider, usize)| of.0 == *wider);
        let most = most_candidates(size);
        if self.too_many.as_ref().filter(known).is_some_and(|(_, limit)| most < 2 * limit) {
            return None;
        }
        let guess = size as f64 * (wider.reach() / request.options.cutoff).powi(3);
        let room = self.required.as_ref().filter(known).map(|(_, count)| count + count / 4);
        Some((room.unwrap_or((guess as usize).min(most)) + SPARE).min(MAX_PAIRS))
    }
}
