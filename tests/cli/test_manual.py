"""The manual's commands run, on toy models under the names that it uses, and its links, flags and files exist."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.cli import addons, families, onnx_files
from tests.cli.pictures import saved
from tests.cli.support import QUICK, run, skip_if_sanitized
from tools import surface
from tools.fast_cases import write_taesd
from tools.pipeline_cases import photograph
from tools.program import BUILD, gesso
from tools.seeded import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The server, the card and the C program of engines.md have tests of their own.
ELSEWHERE = re.compile(r"gesso serve|cuda|decoder\.gesso")
SMALLER = {"generate": ("--steps", 2, "-W", 64, "-H", 64), "upscale": ("--steps", 1), "bench": ("-W", 64, "-H", 64)}
# Of gesso-ray, scripts, tests and other programs.
OTHERS_FLAGS = {"--address", "--gpus", "--workers", "--benchmark", "--every", "--mode", "--no-peer", "--only", "--toy"}
OTHERS_FLAGS |= {"-C", "-d", "--api-auth", "--cflags", "--libs", "--no-deps", "--static"}
SOURCE_FOLDERS = ("apps", "cmake", "examples", "include", "python", "scripts", "src", "tests", "tools")


def commands_in(page):
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S):
        for command in re.findall(r'(?m)^(?:build/)?(gesso (?:"[^"]*"|\\\n|[^"\n])*)', block):
            if not ELSEWHERE.search(command):
                yield shlex.split(command.replace("\\\n", ""), comments=True)[1:]


@pytest.fixture
def provide(model_of, engine_of, file_of):
    """Makes whatever a word of a command names, unless an earlier command has."""

    def copy_of(source):
        return lambda name: (shutil.copytree if source().is_dir() else shutil.copy)(source(), name)

    def samples(name):
        Path(name).mkdir()
        np.save(f"{name}/pixel_values.npy", np.ones((4, 32), np.float32))

    def graph(name):
        nodes = [onnx_files.node("MatMul", f"{x} {y}w", y) for x, y in (("pixel_values", "p"), "pq", "qy")]
        stored = {f"{y}w": np.eye(32, dtype=np.float32) for y in "pqy"}
        onnx_files.save(onnx_files.graph(nodes, {"pixel_values": [4, 32]}, stored), name)

    makers = {
        r"MODEL": copy_of(lambda: model_of("sd1")),
        r"(model|something)\.(safetensors|ckpt)|better\.vae\.pt": copy_of(lambda: file_of("sd1")),
        r"v2-1.*": copy_of(lambda: file_of("sd2")),
        r"model\.gesso": copy_of(lambda: engine_of("sd1")),
        r"(sdxl|refiner|x4-upscaler)\.gesso": lambda name: shutil.copy(engine_of(name[:-6].removeprefix("x4-")), name),
        r"sd15-onnx/": lambda name: gesso("convert", "-m", model_of("sd1"), "--to", "onnx", "-o", name),
        r"(resnet|network)\.onnx": graph,
        r"sample-\d": samples,
        r"pixel_values=cat\.npy": lambda _: np.save("cat.npy", np.ones((4, 32), np.float32)),
        r"canny\.safetensors": copy_of(lambda: model_of("control-sd1")),
        r"(ink|detail)\.safetensors(:.*)?": lambda name: addons.lora("kohya", name.split(":")[0]),
        r"loras": lambda _: addons.lora("kohya", "loras/ink.safetensors"),
        r"embeddings": lambda _: addons.embedding("tiny", "embeddings/easynegative.safetensors"),
        r"new\.safetensors": lambda name: families.write(families.weights("sd1", "unet"), name),
        r"madebyollin/taesd": lambda name: write_taesd(Path(name), "toy"),
        r"photo\.jpg|(door|sketch|small)\.png": lambda name: saved(name, photograph(16, 16)),
        r"fox\.png": lambda name: gesso("generate", "-m", model_of("sd1"), *QUICK, "-o", name),
        r"prompts\.txt": lambda name: Path(name).write_text("a fox\n"),
    }

    def provide_word(word):
        for pattern, make in makers.items():
            if re.fullmatch(pattern, word) and not Path(word).exists():
                make(word)

    return provide_word


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands_in(page))], ids=lambda page: page.name)
def test_a_pages_commands(page, provide):
    for words in commands_in(page):
        for before, word in zip(words, words[1:], strict=False):
            if before != "-o":
                provide(word)
            elif Path(word).is_dir():
                shutil.rmtree(word)
        calibrating = ("--steps", 1) if "prompts.txt" in words else ()
        done = run(*words, *SMALLER.get(words[0], calibrating))
        assert done.returncode == 0, f"gesso {shlex.join(words)}: {done.stderr}"


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links(page):
    for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{name}#{anchor}"


def own_text(page):
    """Of a page for another tool's users, that is the right column of its tables."""
    text = page.read_text()
    return " ".join(re.findall(r"(?m)^\|.*?\|(.*)\|$", text)) if page.name.startswith("from-") else text


def test_the_flags_that_it_names_exist():
    known = {line.split()[2] for line in surface.pinned() if line.startswith("flag ")}
    named = {flag for page in PAGES for flag in re.findall(r"(?<=[` ])(?:--[a-z][\w-]*|-[a-zA-Z]\b)", own_text(page))}
    assert named and not named - known - OTHERS_FLAGS


def test_the_source_files_that_it_names_exist():
    files = [str(path) for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*.*")]
    named = {name for page in PAGES for name in re.findall(r"`([a-z_/-]+\.(?:[ch]|py|def|sh|cmake))`", own_text(page))}
    assert named and not [name for name in named if not any(file.endswith(f"/{name}") for file in files)]


def first_column(page, heading):
    section = (ROOT / "docs" / page).read_text().split(f"# {heading}\n")[1].split("\n## ")[0]
    return set(re.findall(r"`(.*?)`", " ".join(re.findall(r"(?m)^\|(.*?)\|", section))))


def test_it_lists_every_pass():
    passes = re.findall(r"(?m)^PASS\((\w+)\)", (ROOT / "src/passes/passes.def").read_text())
    assert first_column("architecture.md", "The IR and its passes") == {name.replace("_", "-") for name in passes}


def test_it_lists_every_sampler():
    samplers = re.findall(r'(?m)^ +{"(.*?)"', (ROOT / "src/sampling/samplers.c").read_text())
    assert first_column("samplers.md", "Samplers and schedules") == set(samplers)


@pytest.mark.needs("DEMO_MODEL")
def test_the_c_program_paints():
    skip_if_sanitized("has to be linked into the program too")
    (source,) = re.findall(r"```c\n(.*?)```", (ROOT / "docs/c-api.md").read_text(), re.S)
    flags = ("-Wall", "-Werror", f"-I{ROOT}/include", f"-L{BUILD}", "-lgesso", f"-Wl,-rpath,{BUILD}")
    subprocess.run(["cc", "-xc", "-", *flags, "-o", "picture"], input=source, text=True, check=True)
    subprocess.run(["./picture"], check=True)
    assert "a yellow tent" in run("inspect", "tent.png").stdout
