"""gesso-ray on a local instance with two workers, against the program in one process."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from gesso import _abi
from gesso._options import settable_fields
from gesso.ray import __main__, cluster, translation
from gesso.ray.flags import FLAGS

from tests.cli import addons
from tests.python.scripts import mask, photo
from tools import program
from tools.fast_cases import write_taesd

SMALL = ("--steps", 2, "-W", 24, "-H", 16, "-s", 7)
VARIED = [
    {"prompt": "a (red:1.3) house", "Negative Prompt": "blurry", "steps": 3.0, "cfg-scale": "4.5", "eta": None},
    {
        "prompt": "夕焼け\u2028<lora:kohya:0.5>",
        "count": 3,
        "seed": 40,
        "rng": "cpu",
        "prefix": "dusk",
        "format": "webp",
    },
    {"prompt": "a fox", "output": "own/fox.jpg", "quality": 70, "count": 2, "save_latents": "own/fox-%02d.npy"},
    {"prompt": 12, "sampler": "euler", "sigmas": [14.6, 3.0, 1, 0], "plain_prompt": True, "vae_tiling": False},
    {"prompt": "a", "sampler": "dpm-solver++", "threshold_ratio": 0.9, "no_lower_order_final": True, "compat": "a1111"},
    {"prompt": "a", "init_image": "photo.png", "strength": 0.5, "resize": "crop", "background": "#808080"},
    {"prompt": "a", "init_image": "photo.png", "mask": "mask.png", "mask_invert": True, "mask_blur": 1.5},
    {"prompt": "a", "init_image": "photo.png", "mask": "mask.png", "only_masked": True, "mask_padding": 2},
    {"prompt": "a", "init_image": "photo.png", "outpaint": "8,0,0,8", "mask_fill": "noise"},
    {"prompt": "a", "hires_scale": 2, "hires_upscaler": "lanczos", "control_strength": [0.4], "control_end": 0.5},
    {"prompt": "a", "control_filter": "canny:20:60", "control_image": ["mask.png"]},
    {"prompt": "a", "steps": 4, "width": 72, "guidance_end": 0.5, "cache_interval": 2, "taesd": "taesd"},
]


def write_lines(lines, path="prompts.jsonl"):
    typed = [line if isinstance(line, str) else json.dumps(line, ensure_ascii=False) for line in lines]
    Path(path).write_text("".join(f"{line}\n" for line in typed))


def start(*flags):
    command = [sys.executable, "-m", "gesso.ray", "--prompt-file", "prompts.jsonl", "--workers", "2", *map(str, flags)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def on_ray(*flags, status=0):
    with start(*flags, "--json") as run:
        result, messages = run.communicate(timeout=240)
    assert run.returncode == status, messages
    return json.loads(result) if result else messages


def in_one_process(*flags):
    return program.gesso("generate", "--prompt-file", "prompts.jsonl", *flags)


def take_files(*folders):
    """Their contents by their names. The folders are left empty."""
    files = {path: path.read_bytes() for folder in folders for path in Path(folder).iterdir()}
    for path in files:
        path.unlink()
    return {path: content for path, content in files.items() if not path.name.startswith(".")}


@pytest.fixture(scope="module")
def on_cluster():
    """The flags for an instance that is running already."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # its clients keep to loopback too
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", os.urandom(16).hex())
        with cluster.local_instance(2) as ray:
            yield "--address", ray.get_runtime_context().gcs_address


def test_a_killed_worker_loses_no_picture(quick):
    write_lines({"prompt": f"a house {number}", "count": 4} for number in range(5))
    flags = ("-m", quick, *SMALL, "--steps", 20, "-o", "out/")
    with start(*flags, "--json") as run:
        ready = (found[1] for line in run.stderr if (found := re.match(r"process (\d+) .* is ready", line)))
        first = int(next(ready))
        os.kill(first, signal.SIGSTOP)  # it holds on to a picture, so the run cannot end too soon
        second = next(ready)
        os.kill(first, signal.SIGKILL)
        messages, result = run.stderr.read(), json.loads(run.stdout.read())
    assert run.returncode == 0 and messages.count("a worker was lost") == 1, messages
    workers = {picture["worker"].split()[1] for picture in result["pictures"]}
    assert second in workers and len(workers) <= 3
    spread = take_files("out")
    in_one_process(*flags)
    assert len(spread) == 20 and spread == take_files("out")


def test_every_kind_of_line_gives_the_programs_files(on_cluster, model_of):
    photo(40, 24).save("photo.png")
    mask(40, 24).save("mask.png")
    write_lines(VARIED)
    write_taesd(Path("taesd"), "toy")
    addons.lora("kohya")
    flags = ("-m", model_of("sd1"), *SMALL, "-o", "out/", "--lora-dir", ".", "--lora", f"{addons.lora('peft')}:0.3")
    flags += ("--control-net", model_of("control-sd1"), "--control-image", "photo.png", "--clip-skip", 2)
    assert len(on_ray(*flags, *on_cluster)["pictures"]) == 15
    assert in_one_process(*flags)["pictures"] == []  # each knows what the other has finished
    spread = take_files("out", "own")
    in_one_process(*flags)
    assert on_ray(*flags)["pictures"] == []
    assert len(spread) == 17 and spread == take_files("out", "own")


def test_no_line_writes_over_anothers_file(on_cluster, quick):
    write_lines([{"prompt": "a", "output": "a.png", "count": 2}, {"prompt": "b", "output": "./a-1.png"}])
    with start("-m", quick, *SMALL, *on_cluster) as run:
        painted, messages = run.communicate(timeout=240)
    assert run.returncode == 1 and 'line 2: line 1 has the same "output"' in messages
    assert sorted(painted.split()) == ["a-1.png", "a-2.png"]


def test_bad_lines_are_reported_and_a_rerun_paints_only_what_is_missing(on_cluster, quick):
    bad = {
        '{"prompt": "a", ': "not one JSON object",
        '{"prompt": "a", "prompt": "b"}': '"prompt" twice',
        '{"prompt": "a", "stepz": 2}': '"stepz" is not a setting',
        '{"prompt": "a", "model": "b"}': '"model" is not a setting',
        '{"prompt": "a", "steps": "many"}': "--steps takes a whole number",
        '{"prompt": "a", "cfg_scale": NaN}': "--cfg-scale takes a number",
        '{"prompt": "a\\u0000"}': "null character",
        '{"prompt": "a", "width": 30}': "use 24 or 32",
        '{"prompt": "a", "strength": 0.5}': "--strength needs --init-image",
        '{"prompt": "a", "init_image": "absent.png"}': "absent.png",
        '{"prompt": "a", "quality": 101}': "from 1 to 100",
        '{"prompt": "a <lora:absent:1>"}': "the LoRA absent",  # which only a worker can tell
        '{"seed": 1}': 'no "prompt"',
        "[" * 100_000: "not one JSON object",
    }
    good = {"prompt": "a house", "count": 2}
    write_lines([good, *bad, "", good])
    flags = ("-m", quick, *SMALL, "-o", "out/")
    result = on_ray(*flags, *on_cluster, status=1)
    assert [failure["line"] for failure in result["failed"]] == list(range(2, len(bad) + 2))
    for failure, words in zip(result["failed"], bad.values(), strict=True):
        assert words in failure["message"]
    lost, *kept = (Path(picture["path"]) for picture in result["pictures"])
    assert len(kept) == 3
    lost.unlink()
    stamps = [path.stat().st_mtime_ns for path in kept]

    write_lines([good, *({"prompt": f"mended {number}"} for number in range(len(bad))), "", good])
    result = on_ray(*flags, *on_cluster)
    assert len(result["pictures"]) == len(bad) + 1 and set(map(Path, result["finished_earlier"])) == set(kept)
    assert stamps == [path.stat().st_mtime_ns for path in kept]
    spread = take_files("out")
    in_one_process(*flags)
    assert spread == take_files("out")


def test_ctrl_c_stops_it_and_a_distilled_model_brings_its_defaults(on_cluster, quick_of):
    Path("prompts.jsonl").write_bytes('{"prompt": "crème", "count": 30}\r\n'.encode("utf-16"))
    flags = ("-m", quick_of("lcm"), "-s", 1, "-o", "out/a-%03d.png")
    with start(*flags, *on_cluster) as run:
        assert run.stdout.readline().startswith("out/a-0")
        run.send_signal(signal.SIGINT)
        assert "goes on from here" in run.communicate(timeout=60)[1] and run.returncode == 130
    result = on_ray(*flags, *on_cluster)
    assert result["finished_earlier"] and result["pictures"]
    spread = take_files("out")
    in_one_process(*flags)
    assert len(spread) == 30 and spread == take_files("out")


def test_what_spoils_every_line_ends_the_run(on_cluster):
    write_lines([{"prompt": "a"}])
    assert "absent.gesso" in on_ray("-m", "absent.gesso", *on_cluster, status=1)
    assert "no machine of the cluster has 3 CPUs" in on_ray("-m", "demo", "-t", 3, *on_cluster, status=1)
    assert "precision must be one of" in on_ray("-m", "demo", "--precision", "fp3", status=1)


def test_a_picture_that_kills_every_worker_fails_alone(on_cluster):
    class Frail:
        def get_ready(self):
            return cluster.Reply("frail", [])

        def paint(self, index):
            return os._exit(1) if index == 1 else cluster.Reply("frail", [], seconds=index)

    ray = sys.modules["ray"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cluster, "MAX_DEATHS", 2)
        replies = dict(cluster.Crew(ray, ray.remote(Frail).remote, lambda index: index, 3).run(2))
    assert "2 workers died on it" in replies[1].problem
    assert [(replies[index].seconds, replies[index].problem) for index in (0, 2)] == [(0, None), (2, None)]


def test_every_flag_of_the_program_has_a_meaning_here():
    t = translation
    by_hand = {*t.FOR_FILES, *t.FOR_CONTROLS, *t.FOR_OTHER_MODELS, *__main__.LEFT_OUT}
    for name, flag in FLAGS.items():
        if name not in by_hand and (flag.group in t.MODEL_GROUPS or flag.concerns_one_picture):
            struct = _abi.GenerateOptions if flag.concerns_one_picture else _abi.OpenOptions
            assert t.RENAMED.get(name, flag.field) in settable_fields(struct), f"--{name} sets no field"
