"""The names that files go by."""

import shutil
from pathlib import Path

import pytest

from tests.server.support import QUICK, QUICK_FLAGS, Server, assert_same, from_command_line


def names(server):
    return [model["id"] for model in server.get("/v1/models")["data"]]


@pytest.mark.parametrize(("place", "name"), [("a.safetensors", "a"), ("a/z.safetensors", "z")])
def test_the_flags_hold_for_the_first_model_by_any_of_its_names(first, place, name):
    model = Path("models", place)
    model.parent.mkdir(parents=True)
    shutil.copy(first, model)
    expected = from_command_line(model, *QUICK_FLAGS, "--clip-skip", 2)
    with Server("--models", "models", "-m", model, "--clip-skip", 2) as server:
        for called in (name, place):
            [picture] = server.finish(**QUICK, model=called)["pictures"]
            assert_same([server.picture(picture["url"])], expected)
        assert names(server) == [name]


def test_a_new_file_does_not_take_a_name_that_is_in_use(first):
    Path("models").mkdir()
    shutil.copy(first, "models/a.safetensors")
    with Server("--models", "models") as server:
        shutil.copy(first, "models/a.ckpt")
        assert names(server) == ["a", "a.ckpt"]


def test_a_file_is_offered_once_it_is_whole(first):
    Path("models").mkdir()
    shutil.copy(first, "models/a.safetensors")
    for number in range(40):
        Path(f"models/{number}.txt").write_text("a note")
    Path("models/b.safetensors").write_bytes(first.read_bytes()[:-1000])
    with Server("--models", "models") as server:
        assert (names(server), server.request("GET", "/v1/models/b").status_code) == (["a"], 400)
        assert server.messages().count("leaving out b") == 1
        shutil.copy(first, "models/b.safetensors")
        assert names(server) == ["a", "b"]
