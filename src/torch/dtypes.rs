//! Torch's numbers for the dtypes that we compute with, which tch keeps to itself.

use tch::Kind;

const NUMBERS: [(i32, Kind); 7] = [
    (3, Kind::Int),
    (4, Kind::Int64),
    (5, Kind::Half),
    (6, Kind::Float),
    (7, Kind::Double),
    (11, Kind::Bool),
    (15, Kind::BFloat16),
];

/// `None` for a dtype that no argument may have; tch panics on some of those.
pub(crate) fn kind_of(scalar_type: i64) -> Option<Kind> {
    NUMBERS.iter().find(|&&(number, _)| scalar_type == i64::from(number)).map(|&(_, kind)| kind)
}

pub(super) fn number_of(kind: Kind) -> Option<i32> {
    NUMBERS.iter().find(|&&(_, known)| known == kind).map(|&(number, _)| number)
}
