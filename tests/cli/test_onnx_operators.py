"""The operators: by ONNX's own tests, and ONNX Runtime's by their specifications."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

from tests.cli.onnx_files import FLOAT, evaluate, graph, node, ops_of, save
from tests.cli.support import assert_agrees, run
from tools import onnx_nodes
from tools.program import gesso
from tools.seeded import ROOT, values

NODE_TESTS = Path("/usr/share/libonnx-testdata/data/node")
NEWER_THAN_DEBIANS = {"Attention", "Gelu", "GroupNormalization", "RMSNormalization", "Swish"}  # `make parity` has them


@pytest.mark.skipif(not NODE_TESTS.exists(), reason="Debian's libonnx-testdata is not installed")
def test_onnxs_own_node_tests():
    outcomes = onnx_nodes.run_all(NODE_TESTS)
    print(onnx_nodes.tally(outcomes))
    assert [(o.name, o.reason) for o in outcomes if o.verdict == "failed"] == []
    assert onnx_nodes.untested(outcomes) <= NEWER_THAN_DEBIANS


def test_the_manual_lists_the_operators_that_the_code_has():
    lists = (ROOT / "docs/onnx.md").read_text().split("## Operators")[1].split("\n## ")[0].split("\n\n")
    standard, microsoft = (re.findall(r"\w+", text.split(":", 1)[1]) for text in lists if text.startswith("**"))
    assert (standard, microsoft) == (onnx_nodes.STANDARD, onnx_nodes.MICROSOFT)


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2


def swish(x, slope=1):
    return x / (1 + np.exp(-slope * x))


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.01)


def group_norm(x):
    return standardised(x.reshape(2, -1, 3, 2), (1, 3)).reshape(x.shape) * STORED["scale"] + STORED["shift"]


def attention(q, k, v, mask=0):
    q, k, v = (t.reshape(2, -1, 2, 3).swapaxes(1, 2) for t in (q, k, v))
    weights = np.exp(q @ k.swapaxes(2, 3) / 3**0.5 + mask)
    return (weights / weights.sum(-1, keepdims=True) @ v).swapaxes(1, 2).reshape(2, -1, 6)


def packed(*tensors):
    return np.stack([t.reshape(2, -1, 2, 3) for t in tensors], 3)


X, K, V, SKIP = (values(name, (2, length, 6)) for name, length in (("x", 4), ("k", 5), ("v", 5), ("skip", 4)))
PICTURE, ROW = values("picture", (2, 3, 5, 6)), values("row", (2, 6))
INPUTS = {"x": X, "k": K, "v": V, "skip": SKIP, "picture": PICTURE, "planes": PICTURE.transpose(0, 3, 1, 2), "row": ROW}
INPUTS |= {"kv": packed(K, V), "qkv": packed(X, SKIP, -X), "kept": np.array([[1, 1, 1, 0, 0], [1] * 5], np.int32)}
SHAPES = {"bias": (6,), "scale": (6,), "shift": (6,), "biases": (18,), "matrix": (6, 18), "kernel": (7, 2, 2, 6)}
STORED = {name: values(name, shape) / 2 for name, shape in SHAPES.items()}
B, NORM = STORED["bias"], {"epsilon": 0.01, "groups": 3}
WINDOWS = np.lib.stride_tricks.sliding_window_view(PICTURE, (2, 2), (1, 2))
PROJECTED = np.split(X @ STORED["matrix"] + STORED["biases"], 3, -1)
BIASED = [t + bias for t, bias in zip((X, K, V), np.split(STORED["biases"], 3), strict=True)]
FUSED = [
    ("Gelu", "x", {}, gelu(X)),
    ("BiasGelu", "x bias", {}, gelu(X + B)),
    ("FastGelu", "x bias", {}, (X + B) * (1 + np.tanh(0.797885 * (X + B) + 0.035677 * (X + B) ** 3)) / 2),
    ("QuickGelu", "x", {}, swish(X, 1.702)),
    ("QuickGelu", "x", {"alpha": 1.0}, swish(X)),
    ("BiasAdd", "x bias skip", {}, X + B + SKIP),
    ("BiasSplitGelu", "x bias", {}, (X + B)[..., :3] * gelu((X + B)[..., 3:])),
    ("FusedMatMul", "x k", {"transB": 1, "alpha": 0.5}, X @ K.swapaxes(1, 2) / 2),
    ("NhwcConv", "picture kernel", {"kernel_shape": [2, 2]}, np.einsum("nhwcij,oijc->nhwo", WINDOWS, STORED["kernel"])),
    ("GroupNorm", "picture scale shift", NORM | {"activation": 1}, swish(group_norm(PICTURE))),
    ("GroupNorm", "planes scale shift", NORM | {"channels_last": 0}, group_norm(PICTURE).transpose(0, 3, 1, 2)),
    ("SkipGroupNorm", "picture scale shift row bias", NORM, group_norm(PICTURE + ROW[:, None, None] + B)),
    (
        "SkipLayerNormalization",
        "x skip scale shift bias",
        {"epsilon": 0.01},
        standardised(X + SKIP + B, -1) * STORED["scale"] + STORED["shift"],
    ),
    ("Attention", "x matrix biases", {"num_heads": 2}, attention(*PROJECTED)),
    (
        "Attention",
        "x matrix biases",
        {"num_heads": 2, "unidirectional": 1},
        attention(*PROJECTED, np.triu(np.full((4, 4), -np.inf), 1)),
    ),
    (
        "MultiHeadAttention",
        "x k v biases kept",
        {"num_heads": 2},
        attention(*BIASED, 1e4 * (INPUTS["kept"] - 1)[:, None, None]),
    ),
    ("MultiHeadAttention", "x kv", {"num_heads": 2}, attention(X, K, V)),
    ("MultiHeadAttention", "qkv", {"num_heads": 2}, attention(X, SKIP, -X)),
]


@pytest.mark.parametrize(("kind", "names", "attributes", "expected"), FUSED, ids=[case[0] for case in FUSED])
def test_case_41_onnx_runtimes_fused_operators(kind, names, attributes, expected):
    inputs, stored = ({name: known[name] for name in names.split() if name in known} for known in (INPUTS, STORED))
    model = save(graph([node(f"com.microsoft.{kind}", names, **attributes)], inputs, stored))
    assert_agrees(evaluate(model, "--precision=fp32", **inputs)["y"], expected)
    assert ("attention" in ops_of(model)) == ("Attention" in kind)


def test_every_fused_operator_has_a_case():
    assert sorted({case[0] for case in FUSED}) == onnx_nodes.MICROSOFT


def test_case_44_attention_by_einsum_reaches_the_kernel():
    inputs = {
        name: t.reshape(2, -1, 2, 3).swapaxes(1, 2).reshape(4, -1, 3) for name, t in (("q", X), ("k", K), ("v", V))
    }
    nodes = [
        node("Einsum", "q k", "scores", equation="b i d, b j d -> b i j"),
        node("Mul", "scores scale", "scaled"),
        node("Softmax", "scaled", "weights", axis=-1),
        node("Einsum", "weights v", equation="b i j, b j d -> b i d"),
    ]
    model = save(graph(nodes, inputs, {"scale": np.float32(3**-0.5)}))
    actual = evaluate(model, **inputs)["y"].reshape(2, 2, 4, 3).swapaxes(1, 2).reshape(X.shape)
    assert_agrees(actual, attention(X, K, V))
    assert ops_of(model) == ["attention"]


def test_batch_norm_is_folded_into_the_convolution_before_it():
    inputs = {"planes": INPUTS["planes"]}
    scale, shift, mean, variance = (abs(values(name, (7,))) for name in "abcd")
    stored = {"w": STORED["kernel"].transpose(0, 3, 1, 2), "a": scale, "b": shift, "c": mean, "d": variance}
    model = save(
        graph([node("Conv", "planes w", "z"), node("BatchNormalization", "z a b c d", epsilon=0.01)], inputs, stored)
    )
    convolved = np.einsum("nhwcij,oijc->nhwo", WINDOWS, STORED["kernel"])
    expected = (convolved - mean) / np.sqrt(variance + 0.01) * scale + shift
    assert_agrees(evaluate(model, "--precision=fp32", **inputs)["y"], expected.transpose(0, 3, 1, 2))
    assert ops_of(model)[-2:] == ["conv", "transpose"]


def test_a_pool_that_rounds_up_takes_a_picture_smaller_than_its_window():
    x = values("x", (1, 3, 2, 2))
    pool = node("MaxPool", "x", kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    assert np.array_equal(evaluate(save(graph([pool], {"x": x})), x=x)["y"], x.max((2, 3), keepdims=True))


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"auto_pad": "SAME_UPPER"}, [1, 10, 0, 0, 2, 20, 0, 0, 3, 30]),
        ({"auto_pad": "SAME_LOWER"}, [1, 10, 0, 0, 2, 20, 0, 0, 3, 30]),
        ({"output_shape": [12]}, [1, 10, 0, 0, 2, 20, 0, 0, 3, 30, 0, 0]),
    ],
)
def test_a_transposed_convolution_whose_stride_is_longer_than_its_kernel(attributes, expected):
    """The expected values are ONNX Runtime's."""
    x, spread = np.float32([[[1, 2, 3]]]), node("ConvTranspose", "x w", strides=[4], **attributes)
    model = save(graph([spread], {"x": x}, {"w": np.float32([[[1, 10]]])}))
    assert evaluate(model, x=x)["y"].ravel().tolist() == expected


@pytest.mark.parametrize("x", [np.array([0, 1, 7, 300]), np.float32([0, 0.5, 7.5, 100])], ids=["integers", "floats"])
def test_cast_like_follows_the_type_of_an_input_a_stored_tensor_or_a_result(x):
    kinds = {"given": bool, "stored": bool, "compared": bool, "byte": np.uint8, "sizes": np.int64}
    nodes = [node("Equal", "x x", "same"), node("Transpose", "same", "compared"), node("Shape", "x", "sizes")]
    for like in kinds:
        nodes += [node("CastLike", f"x {like}", f"like_{like}"), node("Cast", f"like_{like}", f"y_{like}", to=FLOAT)]
    inputs, stored = {"x": x, "given": np.array([True])}, {"stored": [True], "byte": np.uint8(1)}
    model = save(graph(nodes, inputs, stored, " ".join(f"y_{like}" for like in kinds)))
    gesso("compile", "-m", model, "-o", "a.gesso")
    for source in (model, "a.gesso"):
        actual = evaluate(source, **inputs)
        assert all(np.array_equal(actual[f"y_{like}"], x.astype(kind)) for like, kind in kinds.items())


@pytest.mark.parametrize(
    ("refused", "words"),
    [
        (node("Split", "x pair", "y z", axis=2), "must add up to 6"),
        (node("Split", "x triple", "y z", axis=2), "a size for each output"),
        (node("Resize", "x box ones", coordinate_transformation_mode="tf_crop_and_resize"), "cropping"),
        (node("com.microsoft.MultiHeadAttention", "x k k", num_heads=2, unidirectional=1), "of two lengths"),
        (node("GatherND", "x endless", batch_dims=1), "the index does not fit"),
    ],
)
def test_a_node_is_refused_rather_than_run_with_another_meaning(refused, words):
    stored = {"pair": [2, 3], "triple": [2, 3, 1], "box": np.float32([0, 0, 0.5, 1, 1, 1]), "ones": np.ones(3, "f")}
    stored["endless"] = np.zeros((0, 2**31 - 1), np.int64)
    done = run("bench", "-m", save(graph([refused], {"x": X, "k": K}, stored)), "--runs", 1)
    assert done.returncode in (1, 2) and words in done.stderr
