//! A list that a search has returned, as the argument of a later call.

use tch::{Device, Kind, Tensor};

use super::argument::Argument;
use crate::base::Result;

/// Contiguous, and on one device. The values may be anything, since operators take any tensors.
pub(crate) struct FoundPairs {
    /// `[2, slots]`, int32 or int64.
    pub pairs: Tensor,
    /// A `Report`.
    pub status: Tensor,
    pub slots: usize,
    pub device: Device,
}

impl FoundPairs {
    pub fn new(pairs: &Tensor, status: &Tensor) -> Result<Self> {
        let pairs = Argument::new("pairs", pairs)?;
        let index_kind = pairs.index_kind()?;
        let &[2, slots] = pairs.shape() else { return Err(pairs.wrong_shape("[2, slots]")) };
        let status = Argument::status(status)?;
        status.require_device(pairs.device)?;
        Ok(Self {
            pairs: pairs.plain(index_kind)?,
            status: status.plain(Kind::Int64)?,
            slots: slots as usize,
            device: pairs.device,
        })
    }
}
