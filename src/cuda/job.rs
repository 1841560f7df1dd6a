//! One search's arguments, scratch and flag, ready to launch.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use tch::{Device, Kind, Tensor};

use super::pinned::PinnedFlag;
use super::stream::Queue;
use crate::base::Result;
use crate::ffi::Addresses;
use crate::ffi::kernels::{self, Input, Output, Pass, Search};
use crate::request::Request;
use crate::torch;

pub(super) fn address<T>(tensor: Option<&Tensor>) -> *mut T {
    tensor.map_or(null_mut(), |tensor| tensor.data_ptr().cast())
}

pub(super) struct Job<'a> {
    queue: &'a Queue,
    pub input: Input,
    scratch: Option<Tensor>,
    _uploads: Vec<Tensor>,
    pub flag: PinnedFlag,
}

impl<'a> Job<'a> {
    pub fn new(request: &Request, queue: &'a Queue, stop_count: usize) -> Result<Self> {
        let (mut flag, mut uploads) = (PinnedFlag::new(queue.stream.gpu)?, Vec::new());
        // On the host, one cell or pbc for all systems goes among the kernels' parameters.
        let by_value = [
            request.inputs.cell.as_ref().filter(|_| request.cell_rows.is_none()),
            request.inputs.pbc.as_ref().filter(|_| request.pbc_rows.is_none()),
        ];
        let mut place = |tensor: &Tensor| -> Result<*const c_void> {
            if tensor.device() != Device::Cpu {
                // `CudaGraph` keeps alive what torch's operators have seen, and our kernels go
                // past those.
                if queue.capture.is_some() {
                    drop(tensor.f_detach()?);
                }
                return Ok(tensor.data_ptr());
            }
            let is_by_value = by_value.iter().flatten().any(|&shared| std::ptr::eq(shared, tensor));
            if is_by_value || tensor.numel() == 0 {
                return Ok(null());
            }
            uploads.push(flag.upload(tensor, queue)?);
            Ok(address(uploads.last()))
        };
        let mut input = describe(request, request.inputs.addresses(&mut place)?, stop_count);
        if let Some(queries) = &request.queries {
            input.queries = place(&queries.positions)?;
            input.query_batch = queries.batch.as_ref().map_or(Ok(null()), place)?.cast();
        }
        let scratch = new_scratch(request, &input)?;
        Ok(Self { queue, input, scratch, _uploads: uploads, flag })
    }

    /// Every pass but a fill reports to the flag, and has its event recorded.
    ///
    /// # Safety
    /// `status` and the pointers in `output` are of the sizes that the request implies, and
    /// were allocated on this stream.
    pub unsafe fn launch(&self, pass: Pass, status: &Tensor, output: Output) -> Result<()> {
        let search = self.search(pass, status, output)?;
        // SAFETY: the caller's promise, and the request's checks for the input. Torch's allocator
        // reuses none of that memory ahead of this stream.
        self.queue.stream.gpu.launch(|| unsafe { kernels::tchn_search(&search) })?;
        if pass == Pass::Fill { Ok(()) } else { self.flag.record(self.queue) }
    }

    pub fn search(&self, pass: Pass, status: &Tensor, output: Output) -> Result<Search> {
        let gpu = self.queue.stream.gpu;
        Ok(Search {
            input: self.input,
            output,
            scratch: address(self.scratch.as_ref()),
            status: status.data_ptr().cast(),
            flag: self.flag.address(),
            only_if: null(),
            stream: self.queue.stream.handle,
            multiprocessors: gpu.multiprocessors,
            pass,
            overlap_launches: gpu.overlaps_launches()?,
        })
    }
}

fn describe(request: &Request, tensors: Addresses, stop_count: usize) -> Input {
    let (cutoff, is_f64) = (request.options.cutoff, request.kind == Kind::Double);
    let lattices = request.lattices();
    Input {
        tensors,
        queries: null(),
        query_batch: null(),
        options: request.options.settings(),
        host_cell: lattices.cell(0).map(|row| row.0),
        host_pbc: lattices.pbc(0),
        cutoff,
        per_cutoff: 1.0 / cutoff,
        threshold: if is_f64 { request.threshold() } else { request.threshold::<f32>().into() },
        max_type_cutoff: request.max_type_cutoff,
        stop_count: stop_count as i64,
        type_count: request.type_count as i32,
        exclusion_count: request.exclusion_count() as i32,
        atoms: request.atoms as i32,
        query_count: request.queries.as_ref().map_or(0, |queries| queries.count as i32),
        grids: request.systems().unwrap_or(1) as i32,
        cell_per_system: request.cell_rows.is_some(),
        pbc_per_system: request.pbc_rows.is_some(),
        positions_f64: is_f64,
        cells_f64: request.inputs.cell.as_ref().is_some_and(|cell| cell.kind() == Kind::Double),
        minimum_image: request.minimum_image.unwrap_or(0.0),
        per_pair: request.tests_each_pair(),
        symmetric_types: !request.options.full,
        format: request.format,
    }
}

fn new_scratch(request: &Request, input: &Input) -> Result<Option<Tensor>> {
    // SAFETY: a stream proves that the kernels are linked, and this one only does arithmetic.
    let bytes = unsafe { kernels::tchn_scratch_bytes(input, request.size.unwrap_or(0) as i64) };
    (bytes > 0).then(|| torch::empty(&[(bytes + 7) / 8], Kind::Int64, request.device)).transpose()
}
