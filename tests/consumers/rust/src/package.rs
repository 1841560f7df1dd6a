//! Tests a package of soft spheres that takes a weight for each atom, and checks its own search.

use tch::{Device, Kind, Tensor};
use tch_neighbors::{Error, Package, Result};

pub fn test(path: &str, device: Device) -> Result<()> {
    let mut package = Package::load(path, device)?;
    let floats = |values: &[f32]| Tensor::from_slice(values).to(device);
    // Transposed, and so not contiguous.
    let line = |xs: &[f32]| floats(&[1.0, 0.0, 0.0]).outer(&floats(xs)).tr();
    let (cell, weights) = (floats(&[15.0; 3]).diag(0), floats(&[1.0, 1.0]));
    let dimer = line(&[0.0, 2.0]);

    let mut refusal = |inputs: &[&Tensor]| package.run(inputs).unwrap_err();
    let poisoned = line(&[0.0, f32::NAN]);
    assert_eq!(refusal(&[&poisoned, &cell, &weights]), Error::NonFinitePosition { atom: 1 });
    let doubles = dimer.to_kind(Kind::Double);
    assert!(matches!(refusal(&[&doubles, &cell, &weights]), Error::InvalidDtype { .. }));
    let wrong: [&[&Tensor]; 3] =
        [&[&dimer], &[&dimer, &cell, &floats(&[1.0])], &[&dimer, &cell, &Tensor::new()]];
    for inputs in wrong {
        assert!(matches!(refusal(inputs), Error::InvalidArgument { .. }));
    }

    // SAFETY: `load` has just accepted this file, and `package` the same inputs.
    let unchecked = unsafe { Package::load_unchecked(path, device) }?;
    for mut package in [package, unchecked] {
        let forces = &package.run(&[&dimer, &cell, &weights])?[1];
        assert!(forces.allclose(&line(&[-0.5, 0.5]), 1e-5, 1e-6, false));
    }
    println!("passed");
    Ok(())
}
