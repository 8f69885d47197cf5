"""A client is told the cause, but nothing of the server's folders or of the command line."""

import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.cli import families
from tests.server.support import JOBS, PHOTO, QUICK, TXT2IMG, Server, encoded, file_of

FLAG = r"[ (]--?[A-Za-z]|'gesso "


def told_by(server, path, fields):
    """Of a request that fails, at once or as its job runs."""
    reply = server.request("POST", path, QUICK | fields).json()
    if "id" in reply:
        *_, (_, reply) = server.events(f"{JOBS}/{reply['id']}")
    return reply.get("detail") or reply["error"]["message"]


@pytest.mark.parametrize("root", ["{}/my secret", "my secret", "./secret"])
def test_no_folder_is_named(tiny, first, root):
    root = root.format(Path.cwd())
    for folder in ("models/Lora", "gallery"):
        Path(root, folder).mkdir(parents=True)
    shutil.copytree(tiny, f"{root}/apart/own")
    for name in ("cut", "Lora/torn"):
        Path(root, f"models/{name}.safetensors").write_bytes(first.read_bytes()[:-1000])
    Path(root, "gallery/a.png").write_bytes(file_of(PHOTO)[:-200])
    with Server("-m", f"{root}/apart/own/", "--models", f"{root}/models/", "--gallery", f"{root}/gallery") as server:
        told = {
            "cut.safetensors": told_by(server, JOBS, {"model": "cut"}),
            "torn.safetensors": told_by(server, TXT2IMG, {"prompt": "<lora:torn:1>"}),
            "no LoRA called absent": told_by(server, JOBS, {"prompt": "<lora:absent:1>"}),
            "a.png": server.request("GET", "/api/v1/gallery/a.png?fit=16").json()["error"]["message"],
        }
        shutil.rmtree(f"{root}/gallery")
        Path(root, "gallery").write_text("in the way")
        [told["download it now"]] = server.finish(**QUICK)["warnings"]
        shutil.rmtree(f"{root}/apart/own")
        told["own"] = told_by(server, JOBS, {"clip_skip": 2})
        for words, message in told.items():
            assert words in message and not re.search("secret|apart|models|Lora|gallery/", message), message
        assert re.search("failed: .*secret.*torn", server.messages())


def test_no_flag_is_advised(tiny, models):
    families.write_with_letters(Path("models/inpainting"), "inpainting")
    thin = Image.new("L", PHOTO.size)
    thin.putpixel((3, 3), 255)
    with Server("-m", tiny, "--models", "models", "--upscaler", models / "upscaler") as server:
        told = {
            "needs a picture and a mask": told_by(server, JOBS, {"model": "inpainting"}),
            "needs a small picture": told_by(server, JOBS, {"upscaler": "upscaler", "width": None, "height": None}),
            "the LoRA ink": told_by(server, TXT2IMG, {"prompt": "<lora:ink:1>"}),
            "too thin": told_by(
                server, JOBS, {"init_image": encoded(PHOTO), "mask": encoded(thin), "compat": "diffusers"}
            ),
        }
        clear = Image.new("RGBA", PHOTO.size, "white")
        clear.paste((0, 0, 0, 0), (0, 0, 20, 20))
        [told["partly transparent"]] = server.finish(**QUICK, init_image=encoded(PHOTO), mask=encoded(clear))[
            "warnings"
        ]
    for words, message in told.items():
        assert words in message and not re.search(FLAG, message), message
