//! The shared library, for `torch.ops.load_library` and C++. Loading it registers the operators.

use std::ffi::c_int;
use std::io::Write;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    report(search::register());
}

/// Also provides NNPOps' `neighbors::getNeighborPairs`. Returns 0, or 1 after saying why on stderr.
#[unsafe(no_mangle)]
pub extern "C" fn tch_neighbors_register_nnpops() -> c_int {
    report(search::register_nnpops())
}

fn report(outcome: search::Result<()>) -> c_int {
    let Err(error) = outcome else { return 0 };
    // With stderr closed there is nobody left to tell.
    let _ = writeln!(std::io::stderr(), "tch-neighbors could not register its operators: {error}");
    1
}
