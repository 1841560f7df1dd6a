//! What can only be seen from outside a process. Each test runs this binary again as its child.

use std::process::{Command, ExitCode};

use tch::{Cuda, Device, Kind, Tensor};
use tch_neighbors::{
    DeviceChoice, Error, GpuProblem, NeighborList, Options, choose_device, diagnose,
};

use crate::graphs::{capture, on_gpu};
use crate::harness::{GPU, Suite, Variant, name_of};
use crate::scene::Scene;

const CHILD: &str = "TCH_NEIGHBORS_TEST_CHILD";
const WARNING: &str = "never read: too many pairs: required 3, capacity 1";

pub fn register(suite: &mut Suite) {
    suite.devices(an_unread_failure_is_a_warning);
    suite.gpu(a_graph_may_be_the_first_call_and_warns_at_exit);
    suite.gpu(hidden_devices_are_diagnosed);
    suite.gpu(a_ruined_context_is_diagnosed);
    suite.once(a_memory_cap_gives_a_typed_error);
    suite.once(long_rows_under_a_memory_cap_give_the_list_or_a_typed_error);
    let has_gpu = suite.has_gpu();
    suite.add(
        name_of(&without_a_gpu_the_chooser_says_why),
        !has_gpu,
        without_a_gpu_the_chooser_says_why,
    );
    for (capability, present) in instruction_sets() {
        let name = format!("processes::cpu_tests_pass_with::{capability}");
        suite.add(name, present, move || cpu_tests_pass_with(capability));
    }
}

#[cfg(target_arch = "x86_64")]
fn instruction_sets() -> Vec<(&'static str, bool)> {
    let (avx2, avx512) = (is_x86_feature_detected!("avx2"), is_x86_feature_detected!("avx512f"));
    vec![("default", true), ("avx2", avx2), ("avx512", avx512)]
}

#[cfg(not(target_arch = "x86_64"))]
fn instruction_sets() -> Vec<(&'static str, bool)> {
    vec![("default", true)]
}

fn this_binary() -> Command {
    Command::new(std::env::current_exe().unwrap())
}

/// Returns what it printed, stderr first.
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    assert!(output.status.success(), "{}: {text}", output.status);
    text
}

fn child(task: &str, device: Device) -> String {
    succeed(this_binary().env(CHILD, task).args((device == GPU).then_some("cuda")))
}

fn an_unread_failure_is_a_warning(Variant { device, .. }: Variant) {
    let later = child("dropped, then another call", device);
    assert!(later.find(WARNING).unwrap() < later.find("the end").unwrap(), "{later}");
    assert_eq!(later.matches(WARNING).count(), 1);
    assert_eq!(child("dropped", device).matches(WARNING).count(), 1);
    assert_eq!(child("held", device).matches(WARNING).count(), 1);
    assert!(!child("read", device).contains("never read"));
}

fn a_graph_may_be_the_first_call_and_warns_at_exit() {
    assert_eq!(child("captured", GPU).matches(WARNING).count(), 1);
}

fn hidden_devices_are_diagnosed() {
    let report = succeed(this_binary().env(CHILD, "diagnose").env("CUDA_VISIBLE_DEVICES", ""));
    assert!(report.contains("CUDA_VISIBLE_DEVICES=\"\" hides every GPU"), "{report}");
    let problem = GpuProblem::NoSuchDevice { index: 99, count: diagnose().gpus().len() };
    assert_eq!(choose_device(DeviceChoice::Cuda(99)).unwrap_err(), problem.into());
}

fn a_ruined_context_is_diagnosed() {
    let report = child("assert on the device", GPU);
    assert!(report.contains("ruined the CUDA context (error 710)"), "{report}");
}

fn a_memory_cap_gives_a_typed_error() {
    assert_eq!(child("memory cap", Device::Cpu).matches("out of memory").count(), 2);
}

fn long_rows_under_a_memory_cap_give_the_list_or_a_typed_error() {
    let report = child("long rows under memory caps", Device::Cpu);
    assert!(report.contains("out of memory") && report.contains("listed"), "{report}");
}

fn without_a_gpu_the_chooser_says_why() {
    let problem = diagnose().problems()[0].clone();
    let chosen = choose_device(DeviceChoice::Auto).unwrap();
    assert_eq!(
        (chosen.device, chosen.to_string()),
        (Device::Cpu, format!("cpu, because {problem}"))
    );
    assert_eq!(choose_device(DeviceChoice::Cuda(0)).unwrap_err(), problem.into());
    assert!(tch_neighbors::CudaGraph::capture(GPU, || Ok::<_, Error>(())).is_err());
}

fn cpu_tests_pass_with(capability: &str) {
    for group in ["cases::", "properties::", "skin::"] {
        let mut command = this_binary();
        let report = succeed(
            command.env("ATEN_CPU_CAPABILITY", capability).args([group, "--skip", "::cuda"]),
        );
        assert!(!report.contains(" 0 passed"), "{report}");
    }
}

pub fn run_if_child() -> Option<ExitCode> {
    let task = std::env::var(CHILD).ok()?;
    let variant =
        Variant::on(if std::env::args().any(|word| word == "cuda") { GPU } else { Device::Cpu });
    let scene = Scene::on_x(&[0.0, 1.0, 2.0], 5.0);
    let search =
        |capacity| scene.tensors(variant).search(&Options::new(5.0).capacity(capacity)).unwrap();
    match task.as_str() {
        "dropped" => drop(search(1)),
        "held" => std::mem::forget(search(1)),
        "read" => drop(search(1).tensors().unwrap_err()),
        "dropped, then another call" => {
            drop(search(1));
            (0..2).for_each(|_| drop(search(3).tensors().unwrap()));
            eprintln!("the end");
        }
        "captured" => capture(&on_gpu(&scene), &Options::new(5.0).capacity(1)).0.replay().unwrap(),
        "diagnose" => println!("{}", diagnose()),
        "assert on the device" => assert_on_the_device(),
        "memory cap" => search_under_a_memory_cap(),
        "long rows under memory caps" => sort_long_rows_under_memory_caps(),
        _ => return Some(ExitCode::FAILURE),
    }
    Some(ExitCode::SUCCESS)
}

fn assert_on_the_device() {
    let tensors = on_gpu(&Scene::on_x(&[0.0], 1.0));
    Cuda::synchronize(0);
    let out_of_range = tensors.positions.index_select(0, &Tensor::full([1], 7, (Kind::Int64, GPU)));
    assert!(out_of_range.f_to_device(Device::Cpu).is_err());
    assert!(tensors.search(&Options::new(1.0)).is_err());
    println!("{}", diagnose());
}

fn leave_address_space(bytes: u64) {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    let pages: u64 = pages.split(' ').next().unwrap().parse().unwrap();
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: plain system calls, with pointers to a live struct.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_AS, &mut limit), 0);
        limit.rlim_cur = pages * libc::sysconf(libc::_SC_PAGESIZE) as u64 + bytes;
        assert_eq!(libc::setrlimit(libc::RLIMIT_AS, &limit), 0);
    }
}

/// Under the middle caps the outputs fit, and the rows that wait to be sorted do not.
fn sort_long_rows_under_memory_caps() {
    let scene = Scene { cutoff: 1.0, ..Scene::liquid(32, 1).cube(1.0 / 11.45) };
    let tensors = scene.tensors(Variant::on(Device::Cpu));
    let options = Options::new(1.0).full(true).sorted(true);
    let count = || tensors.search(&options)?.count().map(|count| count.int64_value(&[]));
    let expected = count().unwrap();
    for megabytes in [20, 220, 260, 300, 2000] {
        leave_address_space(megabytes << 20);
        match count() {
            Err(error @ Error::OutOfMemory { .. }) => println!("{error}"),
            other => {
                assert_eq!(other, Ok(expected));
                println!("listed");
            }
        }
    }
}

fn search_under_a_memory_cap() {
    let tensors = Scene::new(&vec![[0.0; 3]; 20_000], 1.0).tensors(Variant::on(Device::Cpu));
    leave_address_space(3 << 30);
    for options in [Options::new(1.0), Options::new(1.0).capacity(200_000_000)] {
        println!("{}", tensors.search(&options).unwrap_err());
    }
    let mut list = NeighborList::new(Options::new(5.0).capacity(200_000_000));
    let pair = Scene::on_x(&[0.0, 1.0], 5.0).tensors(Variant::on(Device::Cpu));
    assert_eq!(list.compute(&pair.system()).unwrap().count().unwrap().int64_value(&[]), 1);
}
