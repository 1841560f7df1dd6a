//! An operator's arguments and results.

use std::ffi::c_void;

use tch::{Kind, Tensor};
use torch_sys::C_tensor;

use crate::base::{Error, Result};
use crate::engine::List;
use crate::ffi::bridge::{Value, tchn_reply};
use crate::request::{Pbc, Symmetrize};
use crate::torch::{dtype_name, kind_of};

/// The dispatcher has held these to the schema. Each is `None` where it is absent.
#[derive(Clone, Copy)]
pub(super) struct Arguments<'a>(&'a [Value]);

impl<'a> Arguments<'a> {
    /// # Safety
    /// What the values point to lives as long as they do.
    pub unsafe fn new(values: &'a [Value]) -> Self {
        Self(values)
    }

    pub fn after(self, leading: usize) -> Self {
        Self(&self.0[leading..])
    }

    pub fn tensor(self, place: usize) -> Option<&'a Tensor> {
        const _: () = assert!(size_of::<Tensor>() == size_of::<*const C_tensor>());
        let Some(Value::Tensor(pointer)) = self.0.get(place) else { return None };
        // SAFETY: a `Tensor` is nothing but this pointer, and a reference never frees it.
        Some(unsafe { &*std::ptr::from_ref(pointer).cast::<Tensor>() })
    }

    pub fn required(self, place: usize, name: &'static str) -> Result<&'a Tensor> {
        self.tensor(place).ok_or_else(|| Error::InvalidDtype {
            argument: name,
            expected: "a tensor",
            got: "None".into(),
        })
    }

    pub fn bool(self, place: usize) -> Option<bool> {
        if let Some(&Value::Bool(value)) = self.0.get(place) { Some(value) } else { None }
    }

    /// A `Scalar` may be either kind of number.
    pub fn float(self, place: usize) -> Option<f64> {
        match *self.0.get(place)? {
            Value::Float(value) => Some(value),
            Value::Int(value) => Some(value as f64),
            _ => None,
        }
    }

    pub fn int(self, place: usize) -> Option<i64> {
        match *self.0.get(place)? {
            Value::Int(value) => Some(value),
            Value::Float(value) => Some(value as i64),
            _ => None,
        }
    }

    pub fn count(self, place: usize, name: &'static str) -> Result<Option<usize>> {
        let refuse = |value| Error::argument(name, "zero or more", value);
        self.int(place).map(|value| value.try_into().map_err(|_| refuse(value))).transpose()
    }

    pub fn dtype(self, place: usize, argument: &'static str) -> Result<Option<Kind>> {
        let refuse = |code| Error::InvalidDtype {
            argument,
            expected: "int32 or int64",
            got: dtype_name(code as i32),
        };
        self.int(place).map(|code| kind_of(code).ok_or_else(|| refuse(code))).transpose()
    }

    pub fn symmetry(self, place: usize, name: &'static str) -> Result<Option<Symmetrize>> {
        let Some(&Value::Text(start, length)) = self.0.get(place) else { return Ok(None) };
        // SAFETY: the bridge lends these bytes for as long as the values live.
        let text = String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(start, length) });
        let refuse = || Error::argument(name, r#""union" or "mutual""#, format!("{text:?}"));
        Symmetrize::named(&text).ok_or_else(refuse).map(Some)
    }

    pub fn list(self, place: usize) -> Result<&'a List> {
        match self.0.get(place) {
            // SAFETY: a `ListState` holds only what `Reply::list` gave it, until it is destroyed.
            Some(Value::List(list)) => Ok(unsafe { &*list.cast() }),
            _ => Err(Error::argument("state", "a ListState", "none")),
        }
    }
}

pub(super) fn choose_pbc(tensor: Option<&Tensor>, mask: Option<i64>) -> Result<Option<Pbc<'_>>> {
    match (tensor, mask.unwrap_or(-1)) {
        (tensor, -1) => Ok(tensor.map(Pbc::Tensor)),
        (None, mask @ 0..=7) => Ok(Some(Pbc::Axes([1, 2, 4].map(|bit| mask & bit != 0)))),
        (_, mask) => Err(Error::argument("pbc_mask", "-1, or 0 to 7 when there is no pbc", mask)),
    }
}

/// Takes an operator's results in turn: the entries of a list, or a dict's keys and values.
pub(super) struct Reply(*mut c_void);

impl Reply {
    /// # Safety
    /// `raw` is the bridge's reply to a call that outlasts this.
    pub unsafe fn new(raw: *mut c_void) -> Self {
        Self(raw)
    }

    fn push(&mut self, value: Value) -> &mut Self {
        // SAFETY: the reply lives, and copies what the value borrows.
        unsafe { tchn_reply(self.0, &value) };
        self
    }

    pub fn tensors<'t>(&mut self, tensors: impl IntoIterator<Item = &'t Tensor>) {
        tensors.into_iter().for_each(|tensor| _ = self.push(Value::Tensor(tensor.as_ptr())));
    }

    pub fn bool(&mut self, value: bool) {
        self.push(Value::Bool(value));
    }

    pub fn count(&mut self, value: usize) {
        self.push(Value::Int(value as i64));
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.push(Value::Text(text.as_ptr(), text.len()))
    }

    /// The bridge owns the list from here on.
    pub fn list(&mut self, list: List) {
        self.push(Value::List(Box::into_raw(Box::new(list)).cast()));
    }
}

pub(super) type Kernel = fn(Arguments, &mut Reply) -> Result<()>;
