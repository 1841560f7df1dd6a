//! Starting positions for the examples that make their own atoms.

/// The face-centred cubic sites in a cube of `cells` unit cells along each edge.
pub fn fcc(cells: usize, lattice_constant: f64) -> Vec<[f64; 3]> {
    let halves = 2 * cells;
    (0..halves.pow(3))
        .map(|n| [n % halves, n / halves % halves, n / halves.pow(2)])
        .filter(|[x, y, z]| (x + y + z) % 2 == 0)
        .map(|site| site.map(|steps| steps as f64 * lattice_constant / 2.0))
        .collect()
}
