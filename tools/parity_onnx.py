"""The parity checks of ONNX: its node tests, real files, other people's exports, and gesso's own."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnxruntime
import transformers
from skimage import data, transform

import onnx
from tools import cases, onnx_nodes, pipeline_cases, program
from tools.exported import call, exported, tracing_python
from tools.parity_support import Results, is_served, scratch, served_vae
from tools.pipeline_cases import Case, Control
from tools.reference import families, models, pipelines
from tools.seeded import AGREEMENT, CACHE, HALF_AGREEMENT, Array, relative_error, values

onnxruntime.set_default_logger_severity(3)


def node_tests() -> Results:
    """From the package of ONNX 1.22, since the one in requirements.txt no longer holds the tests' files."""
    package = CACHE / "onnx-1.22"
    if not package.exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", package, "onnx==1.22.0"], check=True
        )
    outcomes = onnx_nodes.run_all(package / "onnx/backend/test/data/node")
    failures = [o.name for o in outcomes if o.verdict == "failed"] + sorted(onnx_nodes.untested(outcomes))
    yield " ".join([onnx_nodes.tally(outcomes), *failures]), len(failures)


def run_onnx_runtime(path: Path, inputs: dict[str, Array]) -> dict[str, Array]:
    session = onnxruntime.InferenceSession(path)
    types = {port.name: np.dtype(port.type[7:-1].replace("float", "float32")) for port in session.get_inputs()}
    results = session.run(None, {name: x.astype(types[name]) for name, x in inputs.items()})
    return {port.name: result for port, result in zip(session.get_outputs(), results, strict=True)}


def against_onnx_runtime(label: str, path: Path, part: str, inputs: dict[str, Array]) -> Results:
    actual = program.run_network(path, part, inputs, "--precision=fp32")
    for name, expected in run_onnx_runtime(path, inputs).items():
        yield f"{label}: {name}", relative_error(actual[name], expected)


def real_files() -> Results:
    if is_served(name := "Xenova/all-MiniLM-L6-v2"):
        sentences = ["A red house on a hill.", "The quick brown fox jumps over the lazy dog, twice over."]
        tokens = transformers.AutoTokenizer.from_pretrained(name)(sentences, padding=True, return_tensors="np")
        path = Path(huggingface_hub.hf_hub_download(name, "onnx/model.onnx"))
        yield from against_onnx_runtime(name, path, "network", dict(tokens))
    else:
        yield name, "the hub does not serve it"
    pixels = np.stack([transform.resize(photo, (224, 224)) for photo in (data.chelsea(), data.rocket(), data.coffee())])
    pixels = (2 * pixels.transpose(0, 3, 1, 2) - 1).astype(np.float32)
    for style in ("traced", "dynamo"):
        for name in ("microsoft/resnet-50", "google/vit-base-patch16-224"):
            if not is_served(name):
                yield name, "the hub does not serve it"
                continue
            path = exported(style, name) / "model.onnx"
            yield from against_onnx_runtime(f"{name}, {style}", path, "network", {"pixel_values": pixels})
        yield from real_vae(style)


def real_vae(style: str) -> Results:
    source = served_vae()
    if not source:
        yield f"a published VAE, {style}", "the hub serves none, so a seeded one of its size follows"
        source = models.seeded_folder("sd15", models.FULL)
    path = exported(style, source, "vae_decoder") / "vae_decoder/model.onnx"
    inputs = {"latent_sample": values("latents", (1, 4, 17, 24))}
    yield from against_onnx_runtime(f"the decoder of {source.name}, {style}", path, "vae_decoder", inputs)


def with_control_net(family: str, net: str) -> Path:
    folder = CACHE / "seeded" / f"toy-{family}-steered"
    shutil.copytree(families.folder_of(family), folder, dirs_exist_ok=True)
    shutil.copytree(pipelines.folder_of(net), folder / "controlnet", dirs_exist_ok=True)
    return folder


SIZE = (128, 64)  # these UNets take only what halves exactly
PLAIN = Case("sd1", steps=3, size=SIZE)
REPAINT, XL = replace(PLAIN, given=SIZE), replace(PLAIN, family="sdxl")
IMPORTS = {
    "traced": [
        *(replace(PLAIN, family=family) for family in ("sd2", "sdxl", "lcm")),
        replace(REPAINT, family="inpainting", masked=True),
        replace(REPAINT, controls=(Control("control-sd1", 0.8),)),
        replace(XL, steps=6, refiner_at=0.6),
        replace(pipeline_cases.CASES["upscale"], given=(24, 16)),
    ],
    "dynamo": [REPAINT, replace(XL, controls=(Control("control-xl"),))],
    "optimum": [REPAINT, replace(XL, given=SIZE)],
    "sliced": [PLAIN, replace(PLAIN, guidance=1)],
    **{style: [REPAINT] for style in ("traced-17", "traced-11", "half", "half-inside", "fused", "fused-half")},
    "fixed": [replace(REPAINT, given=(256, 128), size=None)],
}


def imported(style: str, case: Case) -> Results:
    def find(name: str) -> Path:
        if not case.controls:
            return exported(style, families.folder_of(name))
        folder = exported(style, with_control_net(case.family, case.controls[0].net))
        return folder if name == case.family else folder / "controlnet"

    features = [word for word in ("given", "masked", "controls", "refiner_at") if getattr(case, word)]
    label = " ".join([style, case.family, *features, f"at guidance {case.guidance}"])
    yield label, relative_error(case.latents(find), pipelines.paint(case))


def imports() -> Results:
    for style, chosen in IMPORTS.items():
        for case in chosen:
            yield from imported(style, case)


def check_part(label: str, path: Path, inputs: dict[str, Array], expected: dict[str, Array], limit: float) -> Results:
    onnx.checker.check_model(path, full_check=True)
    actual = run_onnx_runtime(path, inputs)
    yield label, max(relative_error(actual[name], value) for name, value in expected.items()), limit


def drawn_from(moments: Array, path: Path, inputs: dict[str, Array]) -> float:
    """How far the encoder's draws are from a standard normal's mean and variance, once the moments are taken out."""
    onnx.checker.check_model(path, full_check=True)
    mean, log_variance = np.split(moments, 2, 1)
    draws = run_onnx_runtime(path, {"sample": inputs["sample"].repeat(400, 0)})["latent_sample"]
    noise = (draws - mean) / np.exp(log_variance / 2)
    return float(max(abs(noise.mean(0)).mean(), abs(noise.var() - 1)))


def networks_of(family: str, pipe: Any, folder: Path, *flags: object) -> Results:
    program.gesso("convert", "-m", families.folder_of(family), "--to", "onnx", "-o", folder, *flags)
    for part, inputs in cases.family_inputs(family, families.FAMILIES[family]).items():
        label, expected = " ".join(map(str, [family, part, *flags])), models.run_network(pipe, part, inputs)
        path = folder / ("vae" if (family, part) == ("upscaler", "vae_decoder") else part) / "model.onnx"
        if part == "vae_encoder":
            yield f"{label}: its draws", drawn_from(expected["latent_parameters"], path, inputs), 0.1
        else:
            in_halves = "fp16" in flags and part != "vae_decoder"
            yield from check_part(label, path, inputs, expected, HALF_AGREEMENT if in_halves else AGREEMENT)


def steered(folder: Path) -> Results:
    net = "control-sd1"
    sources = ("-m", families.folder_of("sd1"), "--control-net", pipelines.folder_of(net))
    program.gesso("convert", *sources, "--to", "onnx", "-o", folder)
    inputs = pipeline_cases.control_inputs(pipelines.control_recipe(net)["config"])
    expected = {name.split("/")[1]: value for name, value in pipelines.record_networks(net).items()}
    result = {"out_sample": expected.pop("out_sample")}
    yield from check_part("a ControlNet", folder / "controlnet/model.onnx", inputs, expected, AGREEMENT)
    del inputs["controlnet_cond"]
    yield from check_part("its UNet", folder / "unet/model.onnx", inputs | expected, result, AGREEMENT)


Flags = tuple[object, ...]
IN_FP16: list[Flags] = [("--opset", opset, "--precision", "fp16") for opset in (14, 17)]
# The flags with which a family is exported, besides none.
MORE_EXPORTS: dict[str, list[Flags]] = {
    "sd1": [
        *(("--opset", opset) for opset in (14, 15, 16, 18, 19, 20, 21)),
        *IN_FP16,
        ("--opset", 21, "--precision", "fp16"),
        ("--opset", 21, "--no-optimize"),
        *(("--attention-slicing", share) for share in ("auto", "max")),
    ],
    "sd2": IN_FP16,
    "sdxl": IN_FP16,
}


def exports() -> Results:
    """The checker takes each file, and ONNX Runtime gets diffusers' results from it."""
    for family in families.FAMILIES:
        pipe = models.load(families.folder_of(family))
        for flags in [(), *MORE_EXPORTS.get(family, [])]:
            with scratch() as folder:
                yield from networks_of(family, pipe, Path(folder), *flags)
    with scratch() as folder:
        yield from steered(Path(folder))
    for family in ("sd1", "sd2", "sdxl", "upscaler"):
        with scratch() as folder:
            program.gesso("convert", "-m", families.folder_of(family), "--to", "onnx", "-o", folder)
            printed = call(tracing_python(), "tools.reference.stock", folder, families.folder_of(family))
            for size, error in json.loads(printed.splitlines()[-1]).items():
                yield f"{family}: a stock pipeline's pixels at {size}", error


GROUPS = {"onnx-nodes": node_tests, "onnx-real": real_files, "onnx-in": imports, "onnx-out": exports}
