"""C++ projects outside the checkout, which find the library through CMake."""

import json
import os
import shutil
import sysconfig
from pathlib import Path

import pytest
import torch
from consumers import FOLDER, TORCH, compile_package, models_of_the_manual, needs_consumers
from support import ROOT, execute

import tch_neighbors as tn

pytestmark = needs_consumers

# Nothing but the package tells the programs where the libraries are.
ENVIRONMENT = {k: v for k, v in os.environ.items() if k not in ("LD_LIBRARY_PATH", "LIBTORCH")}
ENVIRONMENT["PATH"] += os.pathsep + sysconfig.get_path("scripts")


def configure(project, folder, prefix, *options, **expected):
    source = shutil.copytree(ROOT / project, folder / "my project")
    command = ["cmake", "-S", source, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}"]
    return " ".join(execute(*command, *options, env=ENVIRONMENT, **expected)[1].split())


def build(project, folder, *arguments):
    configure(project, folder, *arguments)
    execute("cmake", "--build", folder / "build", "--parallel", env=ENVIRONMENT)
    return folder / "build"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The package finds the torch beside it. On a host where it is only unpacked, there is none."""
    is_installed = Path(tn.__file__).parents[1] == TORCH.parent
    torch = [] if is_installed else [f"-DTCH_NEIGHBORS_TORCH={TORCH}"]
    folder = tmp_path_factory.mktemp("cpp")
    return build("tests/consumers/cpp", folder, tn.cmake_prefix_path(), *torch)


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    """Against what `make install-cpp` installed, except on a host that has only the wheel."""
    prefix = Path(FOLDER, "prefix").resolve()
    prefix = prefix if prefix.exists() else tn.cmake_prefix_path()
    folder, torch = tmp_path_factory.mktemp("plugin"), f"-DTCH_NEIGHBORS_TORCH={TORCH}"
    return build("examples/cpp_plugin", folder, prefix, torch) / "engine"


def test_the_plug_in_overflows_and_gets_the_forces(device, engine):
    printed, warnings = execute(engine, device.type, env=ENVIRONMENT)
    assert (printed.count("growing"), printed.count("forces off"), warnings) == (2, 4, "")


def test_the_header(device, programs):
    assert execute(programs / "calls", device.type, env=ENVIRONMENT) == ("passed\n", "")


@pytest.mark.parametrize("kind", ["torchscript", "package"])
def test_a_models_error_is_typed(device, programs, kind):
    script = ROOT / "examples/torchscript_inference/model.pt"
    model = script if kind == "torchscript" else compile_package(device)
    assert execute(programs / "calls", device.type, model, env=ENVIRONMENT)[0] == "passed\n"


def test_the_cpp_in_the_manual_runs(programs):
    printed, _ = execute(programs / "my_program", env=ENVIRONMENT, cwd=models_of_the_manual())
    assert printed == "passed\n"


def test_the_libraries_stay_linked(programs):
    linked, _ = execute("ldd", programs / "silent", env=ENVIRONMENT)
    assert "libtch_neighbors.so => /" in linked
    assert ("libtorch_cuda.so => /" in linked) == bool(torch.version.cuda)


@pytest.mark.parametrize(
    "way", ["-DTCH_NEIGHBORS_TORCH={}", "-DCMAKE_PREFIX_PATH={}/share/cmake;{}"]
)
def test_the_wrong_libtorch_is_named(tmp_path, way):
    header = tmp_path / "old/include/torch/csrc/api/include/torch/version.h"
    header.parent.mkdir(parents=True)
    header.write_text("#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR 1\n")
    prefix, record = tn.cmake_prefix_path(), Path(tn.library_path()).with_name("build.json")
    option = way.format(tmp_path / "old", prefix)
    message = configure("examples/cpp_plugin", tmp_path, prefix, option, fails=True)
    assert json.loads(record.read_text())["torch"][:4] in message and "old is 2.1." in message
