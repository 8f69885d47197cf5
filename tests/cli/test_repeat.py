"""--from, --prompt-file, and the parameters that pictures carry."""

import hashlib
import json
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.addons import SMALL, embedding, lora
from tests.cli.support import USAGE, command, refusal, run
from tools.program import final_latents, gesso

SHARED = """a red fox, (snow:1.2)
Negative prompt: blurry
Steps: 3, Sampler: Euler a, Schedule type: Karras, CFG scale: 5.5, Seed: 42, Size: 28x16, Clip skip: 2, ENSD: 31337"""
AS_FLAGS = (
    *("-p", "a red fox, (snow:1.2)", "-n", "blurry", "--steps", 3, "--sampler", "euler_a", "--schedule", "karras"),
    *("--cfg-scale", 5.5, "-s", 42, "-W", 24, "-H", 16, "--clip-skip", 2, "--noise-seed-delta", 31337),
    *("--compat", "a1111"),
)
TINY = ("--steps", 1, "-W", 8, "-H", 8)


def read_as_a1111(path):
    *lines, last = Image.open(path).text["parameters"].split("\n")
    pairs = re.findall(r'\s*(\w[\w \-/]+):\s*("(?:\\.|[^\\"])+"|[^,]*)(?:,|$)', last)
    return lines, {key: json.loads(value) if value[0] == '"' else value for key, value in pairs}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def test_the_hashes_are_a1111s_and_follow_a_changed_file(file_of):
    model = Path("my, model.safetensors")
    model.write_bytes(file_of("tiny").read_bytes())
    vectors, factors = embedding("tiny").read_bytes(), lora("loha").read_bytes()
    flags = ("generate", "-m", model, *SMALL, "-o", "a.png", "--lora", "loha.safetensors:0.5")
    for _ in range(2):
        gesso(*flags, "--embedding-dir", "embeddings", "-p", "mystyle")
        lines, found = read_as_a1111("a.png")
        assert (found["Model"], found["Model hash"]) == ("my, model", sha256(model.read_bytes())[:10])
        assert found["Lora hashes"] == "loha: " + sha256(factors[8 + int.from_bytes(factors[:8], "little") :])[:12]
        assert (lines[0], found["TI hashes"]) == ("mystyle <lora:loha:0.5>", "mystyle: " + sha256(vectors)[:12])
        model.write_bytes(model.read_bytes()[:-2] + b"\0\0")
    gesso(*flags, "--no-hashes")
    assert not any("hash" in key for key in read_as_a1111("a.png")[1])


@pytest.mark.parametrize(
    "flags",
    [
        ("--lora", "loha:0.3", "-p", "mystyle [a|b]\nnew line", "--clip-skip", 2, "--guidance-rescale", 0.7),
        ("--sampler", "dpm-solver", "--solver-order", 3, "--solver-type", "heun", "--no-lower-order-final"),
        ("--sampler", "ddim", "--eta", 0.3, "--threshold-ratio", 0.9, "--threshold-floor", 2, "--zero-terminal-snr"),
        ("--sigmas", "9.87654321,1,0", "--beta-start", 0.001, "--beta-end", 0.02, "--train-timesteps", 500),
        ("--plain-prompt", "-p", "(a) <lora:x>", "--compat", "a1111", "--rng", "cuda", "-s", -1),
    ],
)
def test_our_own_picture_is_repeated_exactly(folder_of, flags):
    lora("loha")
    embedding("tiny")
    common = ("generate", "-m", folder_of("tiny"), "--lora-dir", ".", "--embedding-dir", "embeddings")
    gesso(*common, *SMALL, *flags, "-o", "a.png", "--save-latents", "a.npy")
    again = run(*common, "--from", "a.png", "-o", "b.png", "--save-latents", "b.npy")
    assert "cannot honour" not in again.stderr and "the original" not in again.stderr
    assert all(Path(f"a.{kind}").read_bytes() == Path(f"b.{kind}").read_bytes() for kind in ("png", "npy"))


def test_another_tools_settings_from_text_a_file_a_jpeg_or_a_webp(toy):
    expected = final_latents(toy, *AS_FLAGS)
    Path("saved.txt").write_text(SHARED + "\n\n", encoding="utf-16", newline="\r\n")
    exif = Image.Exif()
    exif[0x8769] = {0x9286: b"UNICODE\0" + SHARED.encode("utf-16-be")}
    for name in ("a.jpg", "a.webp"):
        Image.new("RGB", (8, 8)).save(name, exif=exif.tobytes())
    older = SHARED.replace(", Schedule type: Karras", " Karras")
    for source in (SHARED, older, "saved.txt", "a.jpg", "a.webp"):
        assert np.array_equal(final_latents(toy, "--from", source), expected)


def test_flags_override(toy):
    changes = ("-s", 7, "-W", 8, "-n", "", "--schedule", "beta", "--compat", "diffusers", "--noise-seed-delta", 0)
    assert np.array_equal(final_latents(toy, *changes, "--from", SHARED), final_latents(toy, *AS_FLAGS, *changes))


def test_what_cannot_be_honoured_is_named(file_of):
    more = 'Model hash: 6ce0161689, VAE: soft.pt, ADetailer model: face.pt, TI hashes: "easy: c74b4e810b03", User: me'
    text = SHARED.replace("Euler a", "Restart").replace("fox", "fox <lora:absent:1>") + ", " + more
    done = run("generate", "-m", file_of("tiny"), "--from", text)
    assert done.returncode == 0
    assert re.findall(r"cannot honour (.*?):", done.stderr) == ["Sampler", "VAE", "ADetailer model"]
    assert all(words in done.stderr for words in ("LoRA absent", "Model hash is 6ce0161689", "embedding easy"))


def test_the_model_is_found_by_its_name_in_the_current_folder_only(toy_engine):
    Path("mine.gesso").symlink_to(toy_engine)
    done = run("generate", "--from", SHARED.replace("Clip skip", "Model: mine, Clip skip"))
    assert done.returncode == 0 and re.findall(r"cannot honour (.*?):", done.stderr) == ["Clip skip"]
    assert "cannot honour Model" in run("generate", "--from", f"{SHARED}, Model: {toy_engine}").stderr


def test_a_source_without_settings_is_refused(toy):
    Image.new("RGB", (8, 8)).save("bare.png")
    flags = ("generate", "-m", toy, "--from")
    assert "holds no parameters" in refusal(*flags, "bare.png")
    assert "No such file" in refusal(*flags, "absent.png")
    assert "line of settings" in refusal(*flags, "a fox: red")
    assert "--from: Steps: --steps takes" in refusal(*flags, SHARED.replace("Steps: 3", "Steps: many"), status=USAGE)


def painted(toy, *flags):
    pictures = gesso("generate", "-m", toy, *TINY, "--prompt-file", "prompts.txt", *flags)["pictures"]
    return [(picture["path"], picture["seed"], picture["parameters"].split("\n")[0]) for picture in pictures]


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [
        ("utf-8", "\n"),
        ("utf-8-sig", "\r\n"),
        ("utf-16", "\r\n"),
        ("utf-16-be", "\r"),
        ("utf-32", "\n"),
        ("cp1252", "\r\n"),
    ],
)
def test_a_file_of_prompts_from_any_editor(toy, encoding, newline):
    Path("prompts.txt").write_text("a café’s door \n\n\xa0\n{best}, #1", encoding=encoding, newline=newline)
    assert painted(toy, "-s", 5, "-o", "a.png") == [("a-1.png", 5, "a café’s door"), ("a-2.png", 6, "{best}, #1")]


def test_a_file_that_is_not_text_is_refused(toy):
    for content in (b"a fox with a stray \0 in it", b"{\\rtf1 a fox}"):
        Path("prompts.txt").write_bytes(content)
        assert "not plain text" in refusal("generate", "-m", toy, "--prompt-file", "prompts.txt")


def test_json_lines_have_settings_of_their_own(toy):
    own = {"prompt": "a fox", "negative_prompt": "dark", "steps": 2.0, "cfg-scale": 3, "seed": 9, "eta": None}
    lines = [{"count": 2}, own | {"output": "own/fox.png", "plain_prompt": True}, {"sigmas": [9, 0]}]
    Path("prompts.txt").write_text("\n".join(map(json.dumps, lines)))
    names = ["gesso-00001.png", "gesso-00002.png", "own/fox.png", "gesso-00003.png"]
    assert painted(toy, "-p", "b", "-s", 1) == list(zip(names, (1, 2, 9, 4), ("b", "b", "a fox", "b"), strict=True))
    flags = ("-p", "a fox", "-n", "dark", "--steps", 2, "--cfg-scale", 3, "-s", 9, "--plain-prompt")
    gesso("generate", "-m", toy, *TINY, *flags, "-o", "alone.png")
    assert Path("alone.png").read_bytes() == Path("own/fox.png").read_bytes()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"prompt": "b", "width": 20}', "not a multiple of 8"),
        ('{"prompt": "b", "model": "other"}', '"model" is not a setting of one picture'),
        ('{"prompt": "b",}', "not one JSON object"),
        ('{"prompt": ["b"]}', "takes one value"),
        ('{"seed": 1}', 'no "prompt"'),
        ('{"prompt": "b", "output": "a.png"}', 'line 1 has the same "output"'),
    ],
)
def test_a_bad_line_is_named_before_any_picture(toy, line, words):
    Path("p.jsonl").write_text('{"prompt": "a", "output": "a.png"}\n\n' + line)
    said = refusal("generate", "-m", toy, *TINY, "--prompt-file", "p.jsonl", status=USAGE)
    assert said.startswith("gesso: p.jsonl, line 3: ") and words in said and not list(Path().glob("*.png"))


@pytest.mark.parametrize(
    ("first", "second", "flags", "path"),
    [
        ({"output": "a.png", "count": 2}, {"output": "a-1.png"}, (), "a-1.png"),
        ({}, {"output": "a-1.png"}, ("-o", "a.png"), "a-1.png"),
        ({"output": "a.png"}, {"output": "b.png"}, ("--save-latents", "a.npy"), "a.npy"),
    ],
)
def test_no_line_writes_over_anothers_file(toy, first, second, flags, path):
    Path("p.jsonl").write_text(f"{json.dumps(first)}\n{json.dumps(second)}")
    said = refusal("generate", "-m", toy, *TINY, "-p", "a", "--prompt-file", "p.jsonl", *flags, status=USAGE)
    assert "line 2: line 1 has the same" in said and f"both would write {path}" in said


def test_a_stopped_run_goes_on_where_it_left_off(toy):
    lines = [{"prompt": "a"}, {"prompt": "a"}, {"prompt": "slow", "steps": 1000, "width": 256, "height": 256}]
    Path("prompts.txt").write_text("\n".join(map(json.dumps, lines)))
    arguments = command("generate", "-m", toy, *TINY, "--prompt-file", "prompts.txt", "-o", "out/", "-q")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as painter:
        painter.stdout.readline()
        painter.stdout.readline()
        painter.send_signal(signal.SIGINT)
    assert painter.returncode == 130

    def prompts(*flags):
        return [(path, prompt) for path, _, prompt in painted(toy, "-o", "out/", *flags)]

    Path("prompts.txt").write_text("new\na\na\na")
    assert prompts("-t", 1) == [("out/gesso-00003.png", "new"), ("out/gesso-00004.png", "a")]
    assert prompts() == []
    Path("out/gesso-00003.png").unlink()
    assert prompts() == [("out/gesso-00003.png", "new")]
    assert len(prompts("--cfg-scale", 2)) == 4
