"""Our kernels under the thread emulator, and how a card comes to be trusted."""

import os
import re
import shutil
import subprocess

import pytest

from onnx import TensorProto
from tests.cli.onnx_files import graph, node, port, save
from tests.cli.support import QUICK, USAGE, refusal, run
from tools.program import BUILD, gesso
from tools.seeded import ROOT

KERNELS = set(re.findall(r"^KERNEL\((\w+),", (ROOT / "src/backends/cuda/kernels/kernels.def").read_text(), re.M))
CHECK = ("devices", "--check", "--device", "cuda")


def assert_passes(program, *arguments):
    done = subprocess.run([BUILD / "tests" / program, *arguments], cwd=ROOT / "tests", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_double_catches_mistakes(card):
    assert_passes("cuda_double_self_test")


def test_the_c_api(card, tmp_path):
    cast = graph([node("Cast", "x", to=TensorProto.INT8)], {"x": [4]})
    cast.output[0].CopyFrom(port("y", (TensorProto.INT8, [4])))
    assert_passes("cuda_api_test", save(cast, tmp_path / "cast.onnx"))
    card.report()


def test_every_kernel_compiles_for_each_target_without_spills(card):
    nvcc = re.search(r"^NVCC:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]
    log = (BUILD / "kernels.log").read_text()
    found = re.findall(r"function '(\w+)' for '(sm_\d+)'.*?(\d+) bytes spill stores, (\d+) bytes spill", log, re.S)
    known = subprocess.run([shutil.which(nvcc), "--list-gpu-code"], capture_output=True, text=True).stdout.split()
    targets = {"sm_75", "sm_80", "sm_90", "sm_100", "sm_120"} & set(known)
    assert set(found) == {(kernel, target, "0", "0") for kernel in KERNELS for target in targets}


def test_the_check_reaches_every_kernel_and_both_libraries(card):
    (device,) = gesso(*CHECK)["devices"]
    assert all(check["passed"] for check in device["checks"])
    assert set(card.report()["launches"]) == KERNELS
    by_library = {(c["op"], c["precision"]) for c in device["checks"] if c["kernel"] in ("cudnn", "cublaslt")}
    assert by_library >= {(op, p) for op in ("conv", "linear", "attention") for p in ("fp16", "bf16")}


def test_the_oldest_card_passes_too(card):
    card.configure(sm=75)
    (device,) = gesso(*CHECK)["devices"]
    assert {check["precision"] for check in device["checks"]} == {"fp32", "fp16", "int8"}
    card.report()


@pytest.mark.parametrize("kernel", ["layer_norm_8", "dense_fp16", "combine"])
def test_auto_leaves_a_card_whose_kernel_is_wrong_and_says_why(card, quick, kernel):
    card.configure(wrong=kernel)
    done = run("generate", "-m", quick, *QUICK)
    assert done.returncode == 0 and re.search("using the cpu: on cuda:0, the kernel .* gives a wrong", done.stderr)
    assert card.report()["graph_launches"] == 0


def test_the_check_fails_for_a_wrong_kernel(card):
    card.configure(sm=75, wrong="upsample_1")
    done = run(*CHECK)
    assert done.returncode == 1 and re.search("FAILED .* upsample", done.stdout) and "wrong upsample" in done.stderr


def test_auto_checks_once_for_each_card_driver_and_library(card, quick):
    for settings, checks in (({}, True), ({}, False), ({"driver": 13010}, True), ({"cudnn": 92000}, True)):
        card.configure(**settings)
        assert ("checking the" in run("generate", "-m", quick, *QUICK).stderr) == checks
        assert card.report()["graph_launches"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"driver": 11080}, "update the driver"),
        ({"cudnn": 8907}, "cuDNN 8.9 is too old"),
        ({"sm": 61}, "needs sm_75 or later"),
        ({"devices": 0}, "CUDA"),
        ({"memory": 270_000_000}, "but only"),
    ],
)
def test_a_card_that_will_not_do_is_a_clear_error(card, quick, settings, words):
    card.configure(**settings)
    assert words in refusal("generate", "-m", quick, *QUICK, "-q", "--device", "cuda")


def test_without_a_driver(quick):
    has_double = "cuda-double" in os.getenv("LD_LIBRARY_PATH", "")
    if has_double or gesso("devices", "--device", "cuda")["devices"][0]["usable"]:
        pytest.skip("this machine has a card")
    assert re.search("driver|without CUDA|CUDA could not", refusal("generate", "-m", quick, *QUICK, "--device", "cuda"))
    assert "using the cpu" in run("generate", "-m", quick, *QUICK, "--device", "auto").stderr
    assert "nothing may fall back" in refusal("generate", "-m", quick, *QUICK, "--no-fallback")
    for flags in (("--device", "gpu"), ("--device", "cuda:x"), ("--device", "nose=cpu"), ("--cpu-ops", "convolve")):
        refusal("generate", "-m", quick, *QUICK, *flags, status=USAGE)


def test_bf16_needs_a_later_card(card, quick):
    card.configure(sm=75)
    assert "sm_80" in refusal("generate", "-m", quick, *QUICK, "--device", "cuda", "--precision", "bf16")
