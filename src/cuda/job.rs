//! One search's arguments, scratch and flag, ready to launch.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use tch::{Kind, Tensor};

use super::pinned::PinnedFlag;
use super::stream::Stream;
use crate::error::Result;
use crate::ffi::kernels::{self, Input, Output, Pass, Search, Selection};
use crate::kept_bins::{KeptBins, Shape};
use crate::per_system::PerSystem;
use crate::request::Request;

pub(super) fn address(tensor: Option<&Tensor>) -> *mut c_void {
    tensor.map_or(null_mut(), Tensor::data_ptr)
}

/// The GPU must have been entered for as long as this lives.
pub(super) struct Job {
    stream: Stream,
    capturing: bool,
    input: Input,
    scratch: Option<Tensor>,
    uploads: Vec<Tensor>,
    pub flag: PinnedFlag,
}

impl Job {
    pub fn new(
        request: &Request,
        stream: Stream,
        capturing: bool,
        stop_count: usize,
        kept: Option<&mut KeptBins>,
    ) -> Result<Self> {
        let input = Input { stop_count: stop_count as i64, ..describe(request) };
        let flag = PinnedFlag::new(stream.gpu)?;
        let mut job = Self { stream, capturing, input, scratch: None, uploads: Vec::new(), flag };
        let (cells, cell) = job.place(&request.cell)?;
        (job.input.cells, job.input.host_cell) = (cells, cell.map(|row| row.0));
        (job.input.pbc, job.input.host_pbc) = job.place(&request.pbc)?;
        if let Some(types) = &request.selection.types {
            job.input.selection.type_cutoffs = job.place(&types.cutoffs)?.0;
        }
        job.scratch = choose_scratch(request, &mut job.input, stream, capturing, kept)?;
        if capturing {
            job.flag.kept =
                job.scratch.as_ref().filter(|_| job.input.keeps_bins).map(Tensor::shallow_clone);
            Self::show_to_dispatcher(request)?;
        }
        Ok(job)
    }

    /// Where the kernels find `values`: at an address on the GPU, or else among their parameters.
    fn place<V: Copy + Default>(&mut self, values: &PerSystem<V>) -> Result<(*const c_void, V)> {
        let address = match values {
            PerSystem::Shared(value) => return Ok((null(), *value)),
            PerSystem::Device(tensor, _) => tensor.data_ptr(),
            PerSystem::Host(rows) => {
                self.uploads.push(self.flag.upload(rows, self.stream)?);
                address(self.uploads.last())
            }
        };
        Ok((address, V::default()))
    }

    /// `CudaGraph` keeps alive what torch's operators have seen, and our kernels go past those.
    fn show_to_dispatcher(request: &Request) -> Result<()> {
        let types = request.selection.types.as_ref();
        let tensors = [
            Some(&request.positions),
            request.batch.as_ref(),
            request.cell.device_tensor(),
            request.pbc.device_tensor(),
            request.selection.centers.as_ref(),
            types.map(|types| &types.of_atoms),
            types.and_then(|types| types.cutoffs.device_tensor()),
        ];
        tensors.into_iter().flatten().try_for_each(|tensor| Ok(tensor.f_detach().map(drop)?))
    }

    /// Every pass but a fill reports to the flag, and has its event recorded.
    ///
    /// # Safety
    /// `status` and the pointers in `output` are of the sizes that `csrc/cuda/abi.h` states, and
    /// were allocated on this stream.
    pub unsafe fn launch(&self, pass: Pass, status: &Tensor, output: Output) -> Result<()> {
        let gpu = self.stream.gpu;
        let search = Search {
            input: self.input,
            output,
            scratch: address(self.scratch.as_ref()),
            status: status.data_ptr().cast(),
            flag: self.flag.flag(),
            stream: self.stream.handle,
            multiprocessors: gpu.multiprocessors,
            pass,
            overlap_launches: gpu.overlaps_launches()?,
        };
        // SAFETY: the caller's promise, and the request's checks for the input. Torch's allocator
        // reuses none of that memory ahead of this stream.
        gpu.launched(unsafe { kernels::tchn_search(&search) })?;
        if matches!(pass, Pass::Fill) {
            Ok(())
        } else {
            self.flag.record(self.stream, self.capturing)
        }
    }
}

/// All but what may have to be uploaded.
fn describe(request: &Request) -> Input {
    let (options, is_f64) = (&request.options, request.kind == Kind::Double);
    let types = request.selection.types.as_ref();
    Input {
        positions: request.positions.data_ptr(),
        batch: address(request.batch.as_ref()),
        cutoff: options.cutoff,
        per_cutoff: 1.0 / options.cutoff,
        per_bin_width: 1.0 / options.cutoff,
        threshold: if is_f64 { request.threshold() } else { request.threshold::<f32>().into() },
        selection: Selection {
            types: address(types.map(|types| &types.of_atoms)),
            type_cutoffs: null(),
            centers: address(request.selection.centers.as_ref()),
            min_cutoff: options.min_cutoff,
            max_type_cutoff: types.map_or(0.0, |types| types.max_cutoff),
            type_count: types.map_or(0, |types| types.count as i32),
            max_neighbors: options
                .max_neighbors
                .and_then(|most| most.try_into().ok())
                .unwrap_or(i32::MAX),
            self_pairs: options.self_pairs,
            minimum_image: options.nnpops,
            per_pair: request.tests_each_pair(),
        },
        atoms: request.atoms as i32,
        grids: request.systems().unwrap_or(1) as i32,
        cell_per_system: request.cell.rows().is_some(),
        pbc_per_system: request.pbc.rows().is_some(),
        positions_f64: is_f64,
        cells_f64: request.cell.device_tensor().is_none_or(|cell| cell.kind() == Kind::Double),
        full: options.full,
        form: request.form as u8,
        algorithm: options.algorithm,
        ..Input::default()
    }
}

/// Kept bins if there are any to use, which `input` is then told; or else fresh scratch, if needed.
fn choose_scratch(
    request: &Request,
    input: &mut Input,
    stream: Stream,
    capturing: bool,
    kept: Option<&mut KeptBins>,
) -> Result<Option<Tensor>> {
    let capacity = request.options.capacity.map_or(-1, |capacity| capacity as i64);
    // SAFETY: a stream proves that the kernels are linked, and this one only does arithmetic.
    let bytes = |input: &Input| unsafe { kernels::tchn_scratch_bytes(input, capacity) };
    if let Some(kept) = kept {
        let keeping =
            Input { keeps_bins: true, per_bin_width: 1.0 / (input.cutoff + kept.skin), ..*input };
        let scratch = if capturing {
            kept.captured_scratch(request)
        } else {
            Some(kept.gpu_scratch(Shape::of(request, stream.handle.addr()), bytes(&keeping))?)
        };
        if scratch.is_some() {
            *input = keeping;
            return Ok(scratch);
        }
    }
    let needed = Some(bytes(input)).filter(|&bytes| bytes > 0);
    Ok(needed.map(|bytes| Tensor::f_empty([bytes], (Kind::Uint8, request.device))).transpose()?)
}
