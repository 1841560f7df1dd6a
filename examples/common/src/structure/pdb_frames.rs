//! Decides which frames of a PDB file a record such as `CRYST1` holds for.

use super::error::LineError;

/// Where a frame lies, in line numbers.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    /// Its `MODEL`, or 0.
    pub model: usize,
    /// Its `ENDMDL` or `END`, or else its last atom.
    pub end: usize,
}

/// What a record says.
#[derive(Clone, Copy)]
pub struct Stated<T> {
    pub line: usize,
    pub value: T,
}

/// The record for each frame. One holds until the next replaces it, unless the file puts them
/// after their frames.
pub fn assign<T: Copy + PartialEq>(
    name: &str,
    records: &[Stated<T>],
    frames: &[Extent],
) -> Result<Vec<Option<Stated<T>>>, LineError> {
    let before = |line: usize| records.partition_point(|record| record.line <= line);
    let (Some(first), Some(last)) = (frames.first(), frames.last()) else {
        return Ok(Vec::new());
    };
    for pair in records.windows(2) {
        let (earlier, later) = (pair[0], pair[1]);
        // A record in the header may be overridden by one inside the model.
        let frame = frames.get(frames.partition_point(|frame| frame.end < earlier.line));
        let lies_between = |line| (earlier.line..later.line).contains(&line);
        let are_apart = frame.is_some_and(|at| lies_between(at.model) || lies_between(at.end));
        if !are_apart && earlier.value != later.value {
            let message = format!("this {name} contradicts the one on line {}", earlier.line);
            return Err(LineError { line: later.line, message });
        }
    }
    match records.get(before(last.end)) {
        None => Ok(frames.iter().map(|at| records[..before(at.end)].last().copied()).collect()),
        Some(_) if before(first.end) == 0 => {
            Ok(frames.iter().map(|at| Some(records[before(at.end)])).collect())
        }
        Some(&Stated { line, .. }) => {
            let message = format!("no atoms follow this {name}; is the file cut short?");
            Err(LineError { line, message })
        }
    }
}
