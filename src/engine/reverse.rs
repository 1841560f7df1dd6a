//! The slot of each pair's mirror image.

use tch::{Device, Kind, Tensor};

use crate::base::limits::MAX_ATOMS;
use crate::base::{Report, Result};
use crate::cpu;
use crate::request::Argument;

/// For a full, sorted list. No shifts are needed: the images of `(j, i)` come in the opposite
/// order to those of `(i, j)`.
pub(crate) fn reverse_slots(pairs: &Tensor, status: &Tensor) -> Result<Tensor> {
    let argument = Argument::new("pairs", pairs)?;
    let index_kind = argument.index_kind()?;
    let &[2, slots] = argument.shape() else { return Err(argument.wrong_shape("[2, slots]")) };
    let words = Argument::status(status)?;
    words.require_device(argument.device)?;
    if argument.device == Device::Cpu {
        return cpu::reverse_slots(&argument.plain(index_kind)?, &words.plain(Kind::Int64)?);
    }

    let own = Tensor::f_arange(slots, (Kind::Int64, argument.device))?;
    let failed = status.f_select(0, 0)?.f_ne(0)?;
    let unpaired =
        own.f_ge_tensor(&status.f_select(0, Report::COUNT_WORD)?)?.f_logical_or(&failed)?;
    let wide = pairs.f_to_kind(Kind::Int64)?;
    let key = |first: i64| -> Result<Tensor> {
        let scaled = wide.f_select(0, first)?.f_mul_scalar(MAX_ATOMS as i64)?;
        Ok(scaled.f_add(&wide.f_select(0, 1 - first)?)?.f_masked_fill(&unpaired, i64::MAX)?)
    };
    let keys = key(0)?;
    let find = |wanted: &Tensor, side: &str| {
        wanted.f_searchsorted(&keys, false, side == "right", side, None::<Tensor>)
    };
    let image = own.f_sub(&find(&keys, "left")?)?;
    let mirror = find(&key(1)?, "right")?.f_sub(&image)?.f_sub_scalar(1)?;
    Ok(own.f_where_self(&unpaired, &mirror.f_clamp_min(0)?)?)
}
