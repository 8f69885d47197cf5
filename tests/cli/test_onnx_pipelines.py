"""Pipelines that other people's tools exported: field cases 39 and 42 to 44."""

import functools
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from tests.cli.addons import embedding, lora
from tests.cli.mock_hub import NAME, Hub
from tests.cli.onnx_files import ops_of, write_export
from tests.cli.support import REFERENCE, USAGE, assert_agrees, refusal
from tools.cases import EVEN_PICTURE
from tools.pipeline_cases import EVEN_REPAINT
from tools.program import final_latents, gesso
from tools.seeded import relative_error
from tools.setting_cases import EMBEDDING

EXPECTED = np.load(REFERENCE / "onnx-graphs.npz")
STYLES = ("traced", "traced-11", "sliced", "half-inside", "optimum", "dynamo")
PICTURE = EVEN_PICTURE.flags()
HEAVY = (
    "conv",
    "linear",
    "matmul",
    "any_conv",
    "attention",
    "group_affine",
    "group_norm",
    "layer_norm",
    "transpose",
    "softmax",
)


@pytest.fixture(scope="module")
def export_of(tmp_path_factory):
    root = tmp_path_factory.mktemp("exports")
    return functools.cache(lambda style: write_export(style, root / style))


@pytest.mark.parametrize("style", STYLES)
def test_cases_39_and_43_each_exporters_pipeline_agrees_with_diffusers(export_of, style):
    assert_agrees(EVEN_REPAINT.latents(lambda _: export_of(style)), EXPECTED["repaint"])


@pytest.mark.parametrize("style", ["traced", "traced-11", "optimum", "dynamo"])
def test_an_imported_network_reaches_the_kernels_of_the_native_one(export_of, folder_of, style):
    for part in ("text_encoder", "unet", "vae_decoder"):
        flags = ("--part", part, *(("--shapes", "sample:2x4x8x8") if part == "unet" else ()))
        imported, native = (Counter(ops_of(model, *flags)) for model in (export_of(style), folder_of("tiny")))
        assert [imported[op] for op in HEAVY] == [native[op] for op in HEAVY], part


def test_sliced_attention_is_joined_again_and_takes_any_batch(export_of, folder_of):
    flags = ("--part", "unet", "--shapes", "sample:2x4x8x8")
    assert ops_of(export_of("sliced"), *flags).count("attention") == ops_of(folder_of("tiny"), *flags).count(
        "attention"
    )
    for more in (("--cfg-scale", 1), ("-b", 2, "--batch-size", 2)):
        for name, model in {"sliced": export_of("sliced"), "native": folder_of("tiny")}.items():
            gesso("generate", "-m", model, *PICTURE, *more, "-o", f"{name}/", "--save-latents", f"{name}.npy")
        assert_agrees(np.load("sliced.npy"), np.load("native.npy"))


def test_an_engine_needs_no_onnx_file_and_is_refitted_from_one(export_of):
    other = write_export("traced", Path("other"), salt="other")
    gesso("compile", "-m", other, "-o", "a.gesso")
    shutil.rmtree(other)
    assert relative_error(final_latents("a.gesso", *PICTURE), EXPECTED["picture"]) > 0.1
    for part in ("text_encoder", "unet"):
        weights = export_of("traced") / part / "model.onnx"
        gesso("refit", "-m", "a.gesso", "--part", part, "--weights", weights, "-o", "a.gesso")
    assert_agrees(final_latents("a.gesso", *PICTURE), EXPECTED["picture"])


@pytest.mark.parametrize("style", ["traced", "dynamo"])
def test_a_lora_and_an_embedding_do_what_they_do_to_the_source(export_of, folder_of, style):
    flags = (*PICTURE, "--precision=fp32", f"--lora={lora('loha')}:0.7", "--embedding-dir", embedding("tiny").parent)
    imported, native = (
        final_latents(m, *flags, "-p", f"a {EMBEDDING} house") for m in (export_of(style), folder_of("tiny"))
    )
    assert_agrees(imported, native)


def test_case_42_a_traced_unet_names_the_sizes_that_it_takes(export_of):
    message = refusal("generate", "-m", export_of("traced"), *PICTURE, "-W", 72, "-q", status=USAGE)
    assert "multiples of 32" in message and "64x32 and 96x32" in message


def test_case_44_a_unet_alone_names_what_is_missing_and_takes_it_from_elsewhere(export_of, folder_of):
    unet, rest = export_of("traced") / "unet/model.onnx", folder_of("tiny")
    assert "text_encoder" in refusal("generate", "-m", unet, *PICTURE, "-q")
    assert_agrees(final_latents(unet, *PICTURE, "--text-encoder", rest, "--vae", rest), EXPECTED["picture"])
    assert_agrees(EVEN_REPAINT.latents(lambda _: rest, "--vae", export_of("optimum")), EXPECTED["repaint"])


def test_what_a_graph_cannot_do_is_refused(export_of):
    flags = ("-m", export_of("traced"), "-q")
    assert "clip skip" in refusal("generate", *flags, *PICTURE, "--clip-skip", 2, status=USAGE)
    assert "ONNX" in refusal("convert", *flags, "--to", "diffusers", "-o", "out")


def test_a_pipeline_comes_from_the_hub_with_its_data_file(export_of, monkeypatch):
    folder = export_of("traced")
    with Hub({str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}) as hub:
        monkeypatch.delenv("HF_HUB_OFFLINE")
        for name, value in {"HF_ENDPOINT": hub.front.url, "HF_HOME": "home", "no_proxy": "*"}.items():
            monkeypatch.setenv(name, value)
        assert_agrees(final_latents(NAME, *PICTURE), EXPECTED["picture"])
