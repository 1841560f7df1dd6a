//! One suite for every device, dtype and algorithm.
//!
//! Without a GPU its CUDA tests show as ignored; `TCH_NEIGHBORS_REQUIRE_GPU=1` makes them fail.
//! `TCH_NEIGHBORS_TEST_SCALE=small` shortens the long ones, for `compute-sanitizer`.

mod choice;
mod clouds;
mod harness;
mod reference;
mod scene;

mod arguments;
mod cases;
mod cpu_layouts;
mod cross;
mod derived;
mod faults;
mod formats;
mod gpu_bins;
mod gpu_layouts;
mod gradients;
mod graphs;
mod hostile;
mod lists;
mod nearest;
mod order;
mod processes;
mod properties;
mod queues;
mod selection;
mod skin;
mod status;
mod torchscript;
mod vectors;

fn main() -> std::process::ExitCode {
    if let Some(code) = processes::run_if_child() {
        return code;
    }
    let mut suite = harness::Suite::new();
    arguments::register(&mut suite);
    cases::register(&mut suite);
    cpu_layouts::register(&mut suite);
    derived::register(&mut suite);
    cross::register(&mut suite);
    faults::register(&mut suite);
    formats::register(&mut suite);
    selection::register(&mut suite);
    skin::register(&mut suite);
    gpu_bins::register(&mut suite);
    gpu_layouts::register(&mut suite);
    gradients::register(&mut suite);
    graphs::register(&mut suite);
    hostile::register(&mut suite);
    lists::register(&mut suite);
    nearest::register(&mut suite);
    order::register(&mut suite);
    processes::register(&mut suite);
    properties::register(&mut suite);
    queues::register(&mut suite);
    status::register(&mut suite);
    torchscript::register(&mut suite);
    vectors::register(&mut suite);
    suite.run()
}
