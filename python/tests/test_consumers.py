"""Rust programs built outside the crate by `make consumers`, with no Python in the process."""

import os
import zipfile
from pathlib import Path

import pytest
import torch
from consumers import FOLDER, TORCH, compile_package, models_of_the_manual, needs_consumers
from support import CUTOFF, ROOT, assert_close, execute, liquid, python

import tch_neighbors as tn

CPU = torch.device("cpu")
TORCH_LIB = TORCH / "lib"
# The one documented step.
ENVIRONMENT = os.environ.copy()
ENVIRONMENT["LD_LIBRARY_PATH"] = f"{TORCH_LIB}:{os.environ.get('LD_LIBRARY_PATH', TORCH_LIB)}"

pytestmark = needs_consumers


class Forces(torch.nn.Module):
    def __init__(self, capacity):
        super().__init__()
        self.positions, self.cell = map(torch.nn.Buffer, liquid(30))
        self.search = tn.scriptable.NeighborSearch(CUTOFF, capacity=capacity)

    def forward(self):
        positions = self.positions.detach().requires_grad_(True)
        energy = (self.search.cutoff - self.search(positions, self.cell).distances).square().sum()
        gradient = torch.autograd.grad([energy], [positions])[0]
        assert gradient is not None
        return -gradient


def consume(program, model, device, folder, **options):
    torch.jit.script(model).save(str(folder / "model.pt"))
    name, *libraries = program
    command = [Path(FOLDER, name), folder / "model.pt", device.type, *libraries]
    return execute(*command, env=ENVIRONMENT, **options)


every_program = pytest.mark.parametrize(
    "program",
    [["rust"], ["rust", tn.library_path()]],
    ids=["rust", "rust_beside_the_library"],
)


@every_program
def test_it_gets_pythons_forces(device, program, tmp_path):
    model = Forces(300)
    printed, _ = consume(program, model, device, tmp_path)
    assert_close(torch.tensor(list(map(float, printed.split()))).reshape(-1, 3), model())


@every_program
def test_it_meets_the_overflow(program, tmp_path):
    model = Forces(2)
    required = tn.neighbor_pairs(model.positions, CUTOFF, cell=model.cell).count.item()
    _, stderr = consume(program, model, CPU, tmp_path, fails=True)
    assert f"required {required}" in stderr


def test_rust_keeps_cuda_linked():
    def needs_cuda(binary):
        return b"libtorch_cuda.so\0" in Path(binary).read_bytes()

    if not needs_cuda(tn.library_path()):
        pytest.skip("built without CUDA")
    assert "libtorch_cuda.so => /" in execute("ldd", Path(FOLDER, "rust"), env=ENVIRONMENT)[0]


def test_a_package_runs_and_refuses_wrong_inputs(device):
    command = [Path(FOLDER, "rust"), compile_package(device), device.type]
    assert execute(*command, env=ENVIRONMENT)[0] == "passed\n"


def test_the_rust_in_the_manual_runs(device):
    command = [Path(FOLDER, "rust").resolve(), "manual", device.type]
    assert execute(*command, env=ENVIRONMENT, cwd=models_of_the_manual())[0] == "passed\n"


def test_the_inference_example(device, tmp_path):
    package, on = tmp_path / "potential.pt2", f"--device={device.type}"
    python(ROOT / "examples/torchscript_inference/package.py", package, on)
    printed, _ = execute(Path(FOLDER, "inference"), on, "--package", package, env=ENVIRONMENT)
    assert printed.count("do not fit") == printed.count("eager: differs") == 2


def rewritten(ending, change):
    def rewrite(source, target):
        with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
            for name in old.namelist():
                content = old.read(name)
                if (content := change(content) if name.endswith(ending) else content) is not None:
                    new.writestr(name, content)

    return rewrite


def with_metadata(old, new):
    return rewritten("_metadata.json", lambda text: text.replace(old, new))


def with_bytes(change):
    return lambda source, target: target.write_bytes(change(source.read_bytes()))


DAMAGES = {
    "No such file": lambda *_: None,
    "not a package": with_bytes(lambda whole: whole[: len(whole) // 2]),
    "checksum": with_bytes(lambda whole: whole.replace(b"\x7fELF", b"\x7fELG")),
    "holds no model": rewritten(".so", lambda _: None),
    "ELF header": rewritten(".so", lambda library: library[4:]),
    "parse": rewritten("wrapper.json", lambda text: text[:-9]),
    "no_such_search": rewritten(
        ".json", lambda t: t.replace(b"::neighbor_pairs", b"::no_such_search")
    ),
    "compiled for cuda, not cpu": with_metadata(b'_KEY": "cpu', b'_KEY": "cuda'),
    "compiled with torch 1.": with_metadata(b'torch\\": \\"2.', b'torch\\": \\"1.'),
    "with avx9": with_metadata(b'processor\\": [', b'processor\\": [\\"avx9\\", '),
    "load_unchecked": with_metadata(b'"tch_neighbors"', b'"other"'),
}


@pytest.mark.parametrize("reason", DAMAGES)
def test_a_bad_package_is_an_error(reason, tmp_path):
    DAMAGES[reason](compile_package(CPU), tmp_path / "bad.pt2")
    command = [Path(FOLDER, "rust").resolve(), "bad.pt2", "cpu"]
    _, stderr = execute(*command, env=ENVIRONMENT, cwd=tmp_path, fails=True)
    assert stderr.splitlines()[-1].startswith("Error: InvalidPackage") and reason in stderr


def build_stand_in(path, code):
    execute("cc", "-shared", "-fPIC", "-xc", "-", "-o", path, input=code)


@pytest.mark.parametrize(("code", "problem"), [(2, "MemoryFull"), (46, "DeviceBusy")])
def test_the_driver_is_found_beside_the_toolkits_stub(tmp_path, code, problem):
    for name, answer in [("libcuda.so", 34), ("libcuda.so.1", code)]:
        functions = f"int cuInit() {{ return {answer}; }} int cuDriverGetVersion() {{ return 0; }}"
        build_stand_in(tmp_path / name, functions)
    environment = {"LD_LIBRARY_PATH": f"{tmp_path}:{ENVIRONMENT['LD_LIBRARY_PATH']}"}
    assert execute(Path(FOLDER, "rust"), env=environment)[0].startswith(f"[{problem}")


def test_another_libtorch_is_named(tmp_path):
    version = "unsigned long aoti_torch_abi_version() { return 2ul << 56 | 99ul << 48; }"
    build_stand_in(tmp_path / "version.so", version)
    environment = {**ENVIRONMENT, "LD_PRELOAD": str(tmp_path / "version.so")}
    _, stderr = execute(Path(FOLDER, "rust"), "model.pt", "cpu", env=environment, fails=True)
    assert "but libtorch 2.99 is loaded" in stderr
