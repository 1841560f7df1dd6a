//! What `tch_neighbors.aoti.save` records of a package's needs, which compiled code never checks.

use std::collections::HashMap;
use std::fs;

use serde::Deserialize;
use tch::{Device, Tensor};

use crate::base::{Error, Result};
use crate::request::Argument;
use crate::torch::{describe, dtype_name, version};

#[derive(Debug, Deserialize)]
pub(super) struct Record {
    torch: String,
    /// Extensions of the instruction set, as Linux names them.
    processor: Vec<String>,
    inputs: Vec<Input>,
}

#[derive(Debug, Deserialize)]
struct Input {
    dtype: String,
    on_cpu: bool,
    shape: Vec<Axis>,
}

#[derive(Debug, Deserialize)]
struct Axis {
    /// Axes with one symbol have one size.
    symbol: Option<String>,
    least: i64,
    most: Option<i64>,
}

impl Record {
    pub fn for_this_machine(text: Option<&str>) -> Result<Self, String> {
        let text = text.ok_or(
            "it does not say what inputs it takes: write it with tch_neighbors.aoti.save, or use \
             load_unchecked",
        )?;
        let record: Self = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let (theirs, ours) = (&record.torch, version());
        if !theirs.split('.').take(2).eq(ours.split('.').take(2)) {
            return Err(format!("compiled with torch {theirs}, not {ours}"));
        }
        let processor =
            fs::read_to_string("/proc/cpuinfo").map_err(|e| format!("/proc/cpuinfo: {e}"))?;
        let is_absent = |name: &&String| !processor.split_whitespace().any(|flag| flag == *name);
        match record.processor.iter().find(is_absent) {
            Some(name) => {
                Err(format!("compiled for a processor with {name}, which this one lacks"))
            }
            None => Ok(record),
        }
    }

    pub fn check_inputs(&self, tensors: &[&Tensor], device: Device) -> Result<()> {
        if tensors.len() != self.inputs.len() {
            let expected = format!("{} tensors", self.inputs.len());
            return Err(Error::argument("inputs", expected, tensors.len()));
        }
        let mut sizes = HashMap::new();
        for (place, (input, tensor)) in self.inputs.iter().zip(tensors).enumerate() {
            let wrong = |expected: String, got: String| {
                Err(Error::argument("inputs", format!("{expected} in input {place}"), got))
            };
            let found = Argument::new("inputs", tensor)?.device;
            let wanted = if input.on_cpu { Device::Cpu } else { device };
            if found != wanted {
                return wrong(format!("a tensor on {wanted:?}"), format!("one on {found:?}"));
            }
            let dtype = dtype_name(describe(tensor)?.scalar_type);
            if dtype != input.dtype {
                return Err(Error::InvalidDtype {
                    argument: "inputs",
                    expected: "the dtypes that were exported",
                    got: format!("{dtype} for {} in input {place}", input.dtype),
                });
            }
            let shape = tensor.size();
            if shape.len() != input.shape.len() {
                return wrong(format!("{} axes", input.shape.len()), format!("shape {shape:?}"));
            }
            for (index, (axis, &size)) in input.shape.iter().zip(&shape).enumerate() {
                let tied = axis.symbol.as_ref().map(|name| *sizes.entry(name).or_insert(size));
                let expected = match (tied, axis.most) {
                    (Some(tied), _) if tied != size => tied.to_string(),
                    _ if (axis.least..=axis.most.unwrap_or(size)).contains(&size) => continue,
                    (_, Some(most)) if most == axis.least => most.to_string(),
                    (_, Some(most)) => format!("{} to {most}", axis.least),
                    (_, None) => format!("at least {}", axis.least),
                };
                return wrong(format!("{expected} along axis {index}"), format!("shape {shape:?}"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tch::Kind;

    use super::*;

    #[test]
    fn inputs_are_held_to_the_exported_ones() {
        let atoms = r#"{"symbol": "s0", "least": 2, "most": 9}"#;
        let inputs = format!(
            r#"[{{"dtype": "Float", "on_cpu": true, "shape": [{atoms}, {{"least": 3, "most": 3}}]}},
                {{"dtype": "Long", "on_cpu": false, "shape": [{atoms}]}}]"#
        );
        let inputs = serde_json::from_str(&inputs).unwrap();
        let record = Record { torch: version(), processor: Vec::new(), inputs };
        let outcome = |shape: &[i64], atoms: i64, kind, device| {
            let positions = Tensor::zeros(shape, (Kind::Float, Device::Cpu));
            let types = Tensor::zeros([atoms], (kind, Device::Cpu));
            let checked = record.check_inputs(&[&positions, &types], device);
            checked.map_or_else(|error| error.to_string(), |()| "fine".into())
        };
        for (shape, atoms, expected) in [
            (&[5, 3][..], 5, "fine"),
            (&[5, 3], 4, "expected 5 along axis 0 in input 1, got shape [4]"),
            (&[1, 3], 1, "expected 2 to 9 along axis 0 in input 0"),
            (&[10, 3], 10, "expected 2 to 9"),
            (&[5, 2], 5, "expected 3 along axis 1"),
            (&[15], 5, "expected 2 axes"),
        ] {
            let got = outcome(shape, atoms, Kind::Int64, Device::Cpu);
            assert!(got.contains(expected), "{got}");
        }
        assert!(outcome(&[5, 3], 5, Kind::Int, Device::Cpu).contains("Int for Long in input 1"));
        assert!(
            outcome(&[5, 3], 5, Kind::Int64, Device::Cuda(0)).contains("on Cuda(0) in input 1")
        );
        assert_eq!(
            record.check_inputs(&[], Device::Cpu),
            Err(Error::argument("inputs", "2 tensors", 0))
        );
    }
}
