"""Lone ONNX graphs: free axes, shape tensors, branches, external data, engines, and files that are broken."""

import os
import resource
from pathlib import Path

import numpy as np
import pytest

import onnx
from onnx import helper
from tests.cli.families import write
from tests.cli.onnx_files import FLOAT, INT64, evaluate, graph, node, ops_of, port, save
from tests.cli.support import USAGE, assert_agrees, limited, refusal, run
from tools.program import gesso, input_flags
from tools.seeded import values, weight

W, BIAS = weight("w", (6, 40)).astype(np.float32), values("bias", (40,))
X = values("x", (3, 5, 6))
LAYER = [node("MatMul", "x layer.weight", "product"), node("Add", "product layer.bias")]


def layer(w=W):
    return graph(LAYER, {"x": ["batch", "length", 6]}, {"layer.weight": w, "layer.bias": BIAS})


def refused_run(model, *flags, status=USAGE, **inputs):
    return refusal("run", "-m", model, *input_flags(Path("in"), inputs), "-o", "out", "-q", *flags, status=status)


def test_a_graph_and_its_engine_take_any_size_whatever_they_are_called():
    gesso("compile", "-m", save(layer(), "a graph é.bin"), "-o", "a.gesso")
    for model in ("a graph é.bin", "a.gesso"):
        for x in (X, X[:1, :2]):
            assert_agrees(evaluate(model, x=x)["y"], x @ W + BIAS)
        assert gesso("bench", "-m", model, "--shapes", "x:2x9x6", "--runs", 1)["stages"]
        assert ops_of(model) == ["linear"]
    assert "batch" in run("inspect", "a.gesso").stdout


def test_an_axis_is_fixed_by_its_name_and_stays_so_in_an_engine():
    gesso("compile", "-m", save(layer()), "--dim", "batch=3", "-o", "a.gesso")
    assert_agrees(evaluate("a.gesso", x=X[:, :4])["y"], X[:, :4] @ W + BIAS)
    assert "2x5x6" in refused_run("a.gesso", x=X[:2])
    assert "batch, length" in refusal("inspect", "model.onnx", "--dim", "width=3", status=USAGE)
    assert "batch=2" in refusal("inspect", "model.onnx", "--dim", "batch", status=USAGE)


def test_every_free_axis_is_offered_once():
    model = save(graph([node("Neg", "x")], {"x": ["sample_height", "height", "height"]}))
    assert refusal("inspect", model, "--dim", "width=3", status=USAGE).endswith("it has sample_height, height\n")


def test_an_engine_is_refitted_from_a_graph_or_by_its_weights_names():
    gesso("compile", "-m", save(layer()), "-o", "a.gesso")
    for weights in (save(layer(-W), "new.onnx"), write({"layer.weight": np.ascontiguousarray(-W.T)})):
        for model in ("a.gesso", "model.onnx"):
            gesso("refit", "-m", model, "--weights", weights, "-o", "b.gesso")
            assert_agrees(evaluate("b.gesso", x=X)["y"], X @ -W + BIAS)


def test_shape_arithmetic_and_a_branch_on_it_fold_away():
    branches = {
        "then_branch": graph([node("Neg", "flat", "a")], outputs="a"),
        "else_branch": graph([node("Abs", "flat", "b")], outputs="b"),
    }
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape zero", "batch"),
        node("Concat", "batch rest", "rows", axis=0),
        node("Reshape", "x rows", "flat"),
        node("Greater", "batch two", "many"),
        node("If", "many", **branches),
    ]
    model = save(graph(nodes, {"x": ["batch", 5, 6]}, {"zero": [0], "two": [2], "rest": [-1]}))
    assert np.array_equal(evaluate(model, x=X)["y"], -X.reshape(3, 30))
    assert np.array_equal(evaluate(model, x=X[:2])["y"], abs(X[:2]).reshape(2, 30))
    assert ops_of(model) == ["unary"]


def test_control_flow_that_depends_on_data_is_refused_by_name():
    branch = graph([node("Neg", "x", "a")], outputs="a")
    nodes = [
        node("ReduceSum", "x", "sum"),
        node("Cast", "sum", "any", to=9),
        node("If", "any", then_branch=branch, else_branch=branch),
    ]
    assert "if_y (If) depends on the data in the input x" in refusal("inspect", save(graph(nodes, {"x": [3]})))
    assert "Loop (loop_y)" in refusal("inspect", save(graph([node("Loop", "- - x", body=branch)], {"x": [3]})))


def test_a_shape_tensor_is_part_of_the_binding_and_a_profile_bounds_its_values():
    model = save(graph([node("Tile", "x times")], {"x": [3, 5, 6], "times": (INT64, [3])}))
    bounds = ("--min-shapes", "times:1x1x1", "--opt-shapes", "times:1x2x1", "--max-shapes", "times:2x3x1")
    gesso("compile", "-m", model, *bounds, "-o", "a.gesso")
    for times in ([1, 2, 1], [2, 3, 1]):
        assert np.array_equal(evaluate("a.gesso", x=X, times=np.array(times))["y"], np.tile(X, times))
    assert "times is 4, outside the profile's range of 1 to 3" in refused_run("a.gesso", x=X, times=np.array([2, 4, 1]))
    assert gesso("bench", "-m", "a.gesso", "--shapes", "times:2x2x1", "--runs", 1)["stages"]


def test_a_models_own_functions_are_laid_out_flat():
    leak = node("LeakyRelu", "in", "out")
    leak.attribute.append(onnx.AttributeProto(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT))
    function = helper.make_function("mine", "Leak", ["in"], ["out"], [leak], [helper.make_opsetid("", 17)], ["slope"])
    nodes = [node("mine.Leak", "x", "z", slope=0.5), node("mine.Leak", "z", slope=0.25)]
    assert np.array_equal(evaluate(save(graph(nodes, {"x": X}), functions=[function]), x=X)["y"], np.maximum(X, X / 8))


def test_an_engine_keeps_no_stack_trace_of_the_exporter():
    def traced(made):
        pair = onnx.StringStringEntryProto(key="stack_trace", value="/home/author/net.py").SerializeToString()
        made.MergeFromString(bytes([9 << 3 | 2, len(pair)]) + pair)  # metadata_props, which older packages lack
        return made

    branch = graph([traced(node("mine.Flip", "x", "a"))], outputs="a")
    function = helper.make_function("mine", "Flip", ["x"], ["y"], [traced(node("Neg", "x"))], [])
    choice = traced(node("If", "yes", then_branch=branch, else_branch=branch))
    model = save(graph([choice], {"x": X}, {"yes": True}), functions=[function])
    gesso("compile", "-m", model, "-o", "a.gesso")
    assert [Path(file).read_bytes().count(b"/home/author") for file in (model, "a.gesso")] == [4, 0]
    assert np.array_equal(evaluate("a.gesso", x=X)["y"], -X)


def test_functions_that_multiply_into_too_large_a_graph_are_refused():
    def function(name, nodes):
        return helper.make_function("mine", name, ["x"], ["y"], nodes, [helper.make_opsetid("", 17)])

    functions = [function("F0", [node("Sum", "x " * 10_000)])]
    functions += [function(f"F{i + 1}", [node(f"mine.F{i}", "x", "z"), node(f"mine.F{i}", "z")]) for i in range(16)]
    model = save(graph([node("mine.F16", "x")], {"x": X}), functions=functions)
    assert "inputs and outputs" in refusal("inspect", model, "-t", 1, **limited(resource.RLIMIT_AS, 1 << 30))


def test_case_41_all_that_is_lacking_is_listed_at_once_with_its_nodes():
    nodes = [node("Det", "x", "a"), node("Det", "a", "b"), node("com.microsoft.Rotate", "b", "c"), node("Sinh", "c")]
    message = refusal("inspect", save(graph(nodes, {"x": X})))
    assert "Det (det_a, det_b); com.microsoft.Rotate (rotate_c); Sinh (sinh_y)" in message


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([node("Add", "x y", "z"), node("Neg", "z")], "has a cycle: neg_y"),
        ([node("Add", "x z")], "nothing makes z, which add_y needs"),
        ([node("Neg", "x"), node("Abs", "x")], "makes y twice"),
        ([node("Add", "x")], "add_y (Add) lacks its input 2"),
        ([node("Transpose", "x", perm=[0, 0, 1])], "transpose_y"),
        ([node("MatMul", "x x")], "3x5x6 cannot multiply 3x5x6"),
    ],
)
def test_a_broken_graph_is_refused_by_name(nodes, words):
    done = run("run", "-m", save(graph(nodes, {"x": X})), *input_flags(Path("in"), {"x": X}), "-o", "out")
    assert done.returncode in (1, 2) and words in done.stderr


def test_a_file_that_is_cut_off_anywhere_is_refused():
    whole = Path(save(layer())).read_bytes()
    for size in (9, 60, len(whole) // 2, len(whole) - 80):
        Path("cut.onnx").write_bytes(whole[:size])
        assert "cut off" in refusal("inspect", "cut.onnx")


def with_data_at(location, offset=0, path="folder/model.onnx"):
    made = layer()
    tensor = made.initializer[0]
    onnx.external_data_helper.set_external_data(tensor, location, offset, W.nbytes)
    tensor.ClearField("raw_data")
    return save(made, path)


def test_case_40_external_data_past_four_gigabytes():
    model = with_data_at("weights/model.onnx_data", 5 << 30)
    Path("folder/weights").mkdir()
    with open("folder/weights/model.onnx_data", "wb") as file:
        file.seek(5 << 30)
        file.write(W.tobytes())
    assert_agrees(evaluate(model, x=X)["y"], X @ W + BIAS)
    os.truncate("folder/weights/model.onnx_data", (5 << 30) + 8)
    assert "weights/model.onnx_data is cut off" in refusal("inspect", model)


def test_case_40_data_that_is_missing_or_elsewhere_is_refused_by_name():
    Path("secret").write_bytes(W.tobytes())
    assert "weights.pb is missing" in refusal("inspect", with_data_at("weights.pb"))
    for location in ("../secret", "a/../../secret", "..\\secret", os.path.abspath("secret")):
        assert f"'{location}', which is outside the model's folder" in refusal("inspect", with_data_at(location))
    Path("folder/weights.pb").symlink_to("../secret")
    assert "weights.pb is a link that leaves" in refusal("inspect", with_data_at("weights.pb"))


def test_case_40_the_hub_caches_links_are_fine():
    with_data_at("weights.pb", path="blobs/1")
    Path("blobs/2").write_bytes(W.tobytes())
    Path("snapshots/main").mkdir(parents=True)
    for name, blob in (("model.onnx", 1), ("weights.pb", 2)):
        Path("snapshots/main", name).symlink_to(f"../../blobs/{blob}")
    for model in ("snapshots/main", "snapshots/main/model.onnx"):
        assert_agrees(evaluate(model, x=X)["y"], X @ W + BIAS)


def test_a_changed_data_file_is_not_taken_from_the_engine_cache():
    model = with_data_at("weights.pb")
    for w in (W, -W):
        Path("folder/weights.pb").write_bytes(w.tobytes())
        assert_agrees(evaluate(model, "--cache-dir", "cache", x=X)["y"], X @ w + BIAS)


def test_an_outputs_name_is_not_a_path():
    made = graph([node("Neg", "x", "../up/y")], {"x": X}, outputs="../up/y")
    made.output[0].CopyFrom(port("../up/y", (FLOAT, [3, 5, 6])))
    (output,) = gesso("run", "-m", save(made), *input_flags(Path("in"), {"x": X}), "-o", "out")["outputs"]
    assert Path(output["path"]).resolve().parent == Path("out").resolve()
    assert np.array_equal(np.load(output["path"]), -X)


def test_a_token_past_its_table_is_refused_unless_the_graph_changes_it_first():
    ids, stored = np.array([[1, 6]]), {"table": W, "flat": [-1], "one": 1}
    lookup = node("Gather", "table rows")
    model = save(graph([node("Reshape", "ids flat", "rows"), lookup], {"ids": ids}, stored))
    assert "ids holds 6, outside 0 to 5" in refused_run(model, ids=ids)
    model = save(graph([node("Sub", "ids one", "rows"), lookup], {"ids": ids}, stored))
    assert_agrees(evaluate(model, ids=ids)["y"], W[ids - 1])


def test_a_long_chain_of_scalings_does_not_stall_the_compiler():
    count = 100_000
    nodes = [node("Mul", f"v{i} minus_one", f"v{i + 1}") for i in range(count)]
    model = save(graph(nodes, {"v0": X[0, 0]}, {"minus_one": np.float32(-1)}, f"v{count}"))
    assert run("inspect", model, **limited(resource.RLIMIT_CPU, 20)).returncode == 0


def test_a_long_list_is_joined_in_order_and_in_little_memory():
    parts = {f"c{i}": np.float32([i]) for i in range(50_001)}
    nodes = [node("Concat", " ".join(parts), "list", axis=0), node("Add", "x list")]
    model = save(graph(nodes, {"x": [1]}, parts))
    assert np.array_equal(evaluate(model, x=np.float32([1]))["y"], np.arange(len(parts)) + 1)
    assert run("inspect", "--layers", model, **limited(resource.RLIMIT_AS, 1 << 30)).returncode == 0


def test_two_outputs_never_share_a_file():
    made = graph([node("Neg", "x", "a/b"), node("Abs", "x", "a_b")], {"x": X}, outputs="a/b a_b")
    assert "would both be" in refused_run(save(made), status=1, x=X)


def test_an_integer_beyond_32_bits_is_refused():
    x = np.array([1, 1 << 40])
    assert "beyond 32 bits" in refused_run(save(graph([node("Neg", "x")], {"x": x})), x=x)
