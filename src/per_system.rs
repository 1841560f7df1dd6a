//! Small tables, which may be given on the host or on the GPU.

use tch::{Device, Kind, Tensor};

use crate::argument::{Argument, host_rows};
use crate::error::Result;
use crate::limits::{Limit, MAX_ATOMS};

/// A value for all systems, or one for each.
pub(crate) enum PerSystem<V> {
    Shared(V),
    Host(Vec<V>),
    /// On the GPU and contiguous. The number of rows is `None` when one serves all.
    Device(Tensor, Option<usize>),
}

impl<V> PerSystem<V> {
    pub fn rows(&self) -> Option<usize> {
        match self {
            Self::Shared(_) => None,
            Self::Host(rows) => Some(rows.len()),
            Self::Device(_, rows) => *rows,
        }
    }

    /// Empty if they are on the GPU.
    pub fn host_values(&self) -> &[V] {
        match self {
            Self::Shared(value) => std::slice::from_ref(value),
            Self::Host(rows) => rows,
            Self::Device(..) => &[],
        }
    }

    pub fn device_tensor(&self) -> Option<&Tensor> {
        if let Self::Device(tensor, _) = self { Some(tensor) } else { None }
    }

    /// # Safety
    /// `Raw` has the layout of one system's values in `kind`.
    pub unsafe fn read<Raw: Copy>(
        argument: &Argument,
        rows: Option<usize>,
        kind: Kind,
        convert: impl Fn(Raw) -> V,
    ) -> Result<Self> {
        if rows.is_some_and(|rows| rows > MAX_ATOMS) {
            return Err(Limit::Atoms.into());
        }
        let tensor = argument.plain(kind)?;
        if argument.device != Device::Cpu {
            return Ok(Self::Device(tensor, rows));
        }
        // SAFETY: `plain` made it contiguous, and the caller vouches for `Raw`.
        let raw = unsafe { host_rows::<Raw>(&tensor, rows.unwrap_or(1)) };
        if rows.is_none() {
            return Ok(Self::Shared(convert(raw[0])));
        }
        let mut values = Vec::new();
        values.try_reserve_exact(raw.len())?;
        values.extend(raw.iter().copied().map(convert));
        Ok(Self::Host(values))
    }
}
