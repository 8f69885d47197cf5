import hashlib
import subprocess
from pathlib import Path

import pytest

from tests.cli.mock_hub import COMMIT, NAME, Hub
from tests.cli.support import QUICK, assert_agrees, command, refusal, run
from tools.cases import PICTURES
from tools.program import final_latents, gesso

pytestmark = pytest.mark.needs("HUB")

VAE = "vae/diffusion_pytorch_model.fp16.safetensors"
REPOSITORY = Path("home/hub/models--owner--toy")


@pytest.fixture
def hub(toy, tmp_path, monkeypatch):
    files = {str(path.relative_to(toy)): path.read_bytes() for path in toy.rglob("*.*")}
    files |= {name.replace(".safetensors", ".fp16.safetensors"): content for name, content in files.items()}
    files |= {"whole.ckpt": b"large", "safety_checker/model.safetensors": b"large"}
    with Hub(files) as hub:
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", hub.front.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("no_proxy", "*")
        yield hub


def fetch_vae():
    return run("inspect", f"{NAME}/vae")


def assert_vae_is_cached(hub, repository=REPOSITORY):
    link = repository / "snapshots" / COMMIT / VAE
    assert link.readlink() == Path("../../../blobs", hashlib.sha256(hub.files[VAE]).hexdigest())
    assert link.read_bytes() == hub.files[VAE]
    assert (repository / "refs/main").read_text() == COMMIT
    assert not list(repository.rglob("*.incomplete"))


def test_only_what_is_needed_is_fetched_and_only_once(hub, expected):
    for _ in range(2):
        assert_agrees(final_latents(NAME, *PICTURES["one-step"].flags()), expected["picture/one-step"])
    fetched = sorted(request.path.split(f"{COMMIT}/")[1] for request in hub.downloads())
    assert fetched == sorted(name for name in hub.files if ".fp16." in name)
    assert_vae_is_cached(hub)


def test_fp32_takes_the_full_variant_and_a_variant_at_hand_is_not_fetched_again(hub):
    gesso("inspect", f"{NAME}/vae", "--precision", "fp32")
    gesso("inspect", f"{NAME}/vae")
    assert [Path(request.path).name for request in hub.downloads()] == ["diffusion_pytorch_model.safetensors"]


def test_two_processes_share_one_download(hub):
    both = [subprocess.Popen(command("inspect", f"{NAME}/vae"), stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert len(hub.downloads()) == 1


@pytest.mark.parametrize("mishaps", [["busy"], ["break"], ["break", "no ranges"], ["corrupt"]], ids=str)
def test_a_download_survives(hub, mishaps):
    hub.mishaps = list(mishaps)
    assert fetch_vae().returncode == 0
    assert hub.downloads()[1].first_byte == (len(hub.files[VAE]) // 2 if mishaps[0] == "break" else 0)
    assert_vae_is_cached(hub)


@pytest.mark.parametrize(("size_error", "mishaps"), [(-1, []), (1, []), (0, ["long"] * 9), (0, ["short"] * 9)], ids=str)
def test_a_download_that_lies_about_its_size_is_never_kept(hub, size_error, mishaps):
    hub.size_error, hub.mishaps = size_error, list(mishaps)
    done = fetch_vae()
    assert done.returncode == 1 and ("more than the file's size" in done.stderr or "ended early" in done.stderr)
    assert not (REPOSITORY / "snapshots" / COMMIT / VAE).exists()
    hub.size_error, hub.mishaps = 0, []
    assert fetch_vae().returncode == 0
    assert_vae_is_cached(hub)


def test_the_next_run_goes_on_where_a_download_broke_off(hub):
    hub.mishaps = ["break", "forbidden"]
    assert fetch_vae().returncode == 1
    assert fetch_vae().returncode == 0
    assert hub.downloads()[-1].first_byte == len(hub.files[VAE]) // 2
    assert_vae_is_cached(hub)


def test_a_file_that_keeps_failing_its_checksum_is_never_kept(hub):
    hub.mishaps = ["corrupt"] * 10
    assert "fails its checksum" in refusal("inspect", f"{NAME}/vae", "-q")
    assert [path.stat().st_size for path in (REPOSITORY / "blobs").iterdir()] == [len(hub.files["vae/config.json"])]


@pytest.mark.parametrize("place", ["variable", "file"])
def test_the_token_goes_to_the_hub_and_never_follows_a_redirect(hub, monkeypatch, place):
    if place == "variable":
        monkeypatch.setenv("HF_TOKEN", "hf_secret")
    else:
        Path("home").mkdir()
        Path("home/token").write_text("hf_secret\r\n")
    assert fetch_vae().returncode == 0
    assert {(request.to_storage, request.token) for request in hub.requests} == {
        (False, "Bearer hf_secret"),
        (True, None),
    }


def test_the_cache_can_be_moved(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", "elsewhere")
    assert fetch_vae().returncode == 0
    assert_vae_is_cached(hub, Path("elsewhere", REPOSITORY.name))


def test_offline_asks_nothing_and_uses_the_cache(hub, monkeypatch):
    fetch_vae()
    hub.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert fetch_vae().returncode == 0
    assert "HF_HUB_OFFLINE" in refusal("inspect", "owner/other")
    assert not hub.requests


def test_offline_a_model_that_is_only_partly_cached_says_so(hub, monkeypatch):
    fetch_vae()
    (REPOSITORY / "snapshots" / COMMIT / VAE).unlink()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "not in the cache, and the model hub is offline" in refusal("inspect", f"{NAME}/vae")


def test_the_cache_serves_while_the_hub_is_down(hub):
    fetch_vae()
    hub.status = 500
    done = fetch_vae()
    assert done.returncode == 0 and "cached copy" in done.stderr


@pytest.mark.parametrize(("status", "cure"), [(401, "set HF_TOKEN"), (403, "ask for access"), (404, "Check the name")])
def test_a_refusal_says_what_to_do_next(hub, status, cure):
    hub.status = status
    message = refusal("generate", "-m", NAME, *QUICK)
    assert NAME in message and f"HTTP {status}" in message and cure in message


def test_a_path_wins_over_a_hub_name(hub, toy):
    Path("owner").mkdir()
    Path(NAME).symlink_to(toy)
    gesso("inspect", NAME)
    assert not hub.requests


def test_one_part_can_be_opened_again_offline(hub, monkeypatch):
    gesso("inspect", NAME, "--part", "unet")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert [part["name"] for part in gesso("inspect", NAME, "--part", "unet")["parts"]] == ["unet"]
