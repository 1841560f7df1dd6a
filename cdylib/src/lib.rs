//! The shared library, for `torch.ops.load_library` and C++. Loading it registers the operators.

use std::ffi::{CString, c_char, c_int};
use std::io::Write;
use std::sync::OnceLock;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    report(search::register());
}

/// Null if the operators are registered, or else why not. The text lives for good.
#[unsafe(no_mangle)]
pub extern "C" fn tch_neighbors_load_error() -> *const c_char {
    static TEXT: OnceLock<CString> = OnceLock::new();
    let Err(error) = search::register() else { return std::ptr::null() };
    TEXT.get_or_init(|| CString::new(error.to_string()).unwrap_or_default()).as_ptr()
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
