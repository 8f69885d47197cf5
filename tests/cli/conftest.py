import functools
import json
import shutil
import subprocess

import numpy as np
import pytest

from tests.cli import families
from tests.cli.pictures import CONTROL_RECIPES
from tests.cli.support import REFERENCE, TOY, build_options
from tools import pipeline_cases, program, seeded

ABOUT_BAD_INPUT = {"test_bad_input", "test_containers", "test_picture_files", "test_replay"}
SLOWEST = ("tests/cli/test_demo_model.py", "tests/cli/test_onnx_operators.py::test_onnxs_own_node_tests")


def left_out():
    """The options that the build has turned off."""
    return [name for name, value in build_options().items() if value.upper() in ("OFF", "NO", "FALSE", "0")]


def pytest_addoption(parser):
    parser.addoption("--brief", action="store_true", help="leave out the slowest tests, and later cases of most")


def pytest_collection_modifyitems(config, items):
    """The sanitizers are slow, and have most to find where the input is bad."""
    if not config.getoption("--brief"):
        return
    kept, dropped, seen = [], [], set()
    for item in items:
        test = item.path, item.originalname
        repeats = test in seen and item.path.stem not in ABOUT_BAD_INPUT
        (dropped if repeats or item.nodeid.startswith(SLOWEST) else kept).append(item)
        seen.add(test)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        if mark.args[0] in left_out():
            pytest.skip(f"built with GESSO_{mark.args[0]}=OFF")


@pytest.fixture(scope="session", autouse=True)
def skipping_what_is_left_out():
    """A test skips as soon as the program says that this build lacks what it asks for."""
    run, absent = subprocess.run, left_out()

    def run_or_skip(*arguments, **options):
        done = run(*arguments, **options)
        for option in absent:
            if f"(GESSO_{option}=OFF)" in str(done.stderr):
                pytest.skip(f"built with GESSO_{option}=OFF")
        return done

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess, "run", run_or_skip)
        yield


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """No test reaches the network, or the user's caches and token."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("HF_HOME", "HF_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH", "HF_ENDPOINT"):
            patch.delenv(name, raising=False)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """SD 1.5 at toy width, as a diffusers folder. It has no tokenizer, so the built-in one is used."""
    return seeded.write_pipeline(tmp_path_factory.mktemp("models") / "toy", TOY)


@pytest.fixture
def own_toy(toy, tmp_path):
    """A copy to change."""
    return shutil.copytree(toy, tmp_path / "toy")


@pytest.fixture(scope="session")
def toy_engine(toy):
    program.gesso("compile", "-m", toy, "-o", toy.with_suffix(".gesso"))
    return toy.with_suffix(".gesso")


@pytest.fixture(scope="session")
def expected():
    """What diffusers gives for the toy model."""
    return np.load(REFERENCE / "toy.npz")


@pytest.fixture(scope="session")
def instruction_sets():
    return [device["isa"] for device in program.gesso("devices")["devices"] if device["usable"] and device["isa"]]


@pytest.fixture
def edit_json():
    def edit(path, **changes):
        seeded.write_json(path, json.loads(path.read_text()) | changes)

    return edit


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    """A toy family as a diffusers folder, written on first use."""
    root = tmp_path_factory.mktemp("folders")
    return functools.cache(lambda name: seeded.write_pipeline(root / name, families.RECIPES[name]))


@pytest.fixture(scope="session")
def file_of(tmp_path_factory):
    """A toy family as a single file with the original names, written on first use."""
    root = tmp_path_factory.mktemp("files")
    return functools.cache(lambda name: families.write(families.original(name), root / f"{name}.safetensors"))


@pytest.fixture(scope="session")
def model_of(folder_of, tmp_path_factory):
    """A toy family or ControlNet as a diffusers folder."""
    root = tmp_path_factory.mktemp("control-nets")
    net_of = functools.cache(lambda name: pipeline_cases.write_control_net(root / name, name, CONTROL_RECIPES[name]))
    return lambda name: net_of(name) if name in CONTROL_RECIPES else folder_of(name)


@pytest.fixture(scope="session")
def engine_of(model_of, tmp_path_factory):
    root = tmp_path_factory.mktemp("engines")

    @functools.cache
    def compiled(name):
        program.gesso("compile", "-m", model_of(name), "-o", root / f"{name}.gesso")
        return root / f"{name}.gesso"

    return compiled


@pytest.fixture(scope="session")
def quick_of(tmp_path_factory):
    """An engine of a toy family that knows only letters, and so opens in half the time. It has no references."""
    root = tmp_path_factory.mktemp("quick")

    @functools.cache
    def compiled(name):
        program.gesso("compile", "-m", families.write_with_letters(root / name, name), "-o", root / f"{name}.gesso")
        return root / f"{name}.gesso"

    return compiled


@pytest.fixture(scope="session")
def quick(quick_of):
    return quick_of("tiny")
