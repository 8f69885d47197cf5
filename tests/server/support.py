"""Starts servers, and asks them and the command line for pictures."""

import base64
import io
import json
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import requests
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from tests.cli import addons, families
from tests.cli.pictures import CONTROL_RECIPES
from tests.cli.support import command
from tools import pipeline_cases, seeded
from tools.program import gesso

JOBS, TXT2IMG, IMG2IMG, GENERATIONS = "/api/v1/jobs", "/sdapi/v1/txt2img", "/sdapi/v1/img2img", "/v1/images/generations"
SIZE = {"width": 56, "height": 40}
QUICK = {"prompt": "a house", "seed": 5, "steps": 3, **SIZE}
QUICK_FLAGS = ("-p", "a house", "-s", 5, "--steps", 3, "-W", 56, "-H", 40)
# A minute or so of work, which every test cuts short.
ENDLESS = {"prompt": "a house", "steps": 1000, "width": 256, "height": 256}
PHOTO = Image.fromarray(pipeline_cases.photograph())
MASK = Image.fromarray(pipeline_cases.soft_mask())
PATIENCE = 60


def write_models(root):
    """Folders as an A1111 user has them, with toys inside."""
    models = root / "models"
    families.write(families.original("sd1"), models / "Stable-diffusion/first.safetensors")
    vae = {
        name: seeded.weight(name, shape, "other") for name, shape in families.RECIPES["sd1"]["weights"]["vae"].items()
    }
    seeded.write_json(models / "VAE/other/config.json", families.RECIPES["sd1"]["documents"]["vae/config.json"])
    families.write(vae, models / "VAE/other/diffusion_pytorch_model.safetensors")
    for name in ("tiny", "lcm", "upscaler"):
        families.write_with_letters(models / name, name)
    pipeline_cases.write_control_net(models / "ControlNet/edges", "control-sd1", CONTROL_RECIPES["control-sd1"])
    addons.lora("kohya", models / "Lora/styles/ink.safetensors")
    addons.embedding("tiny", root / "embeddings/sparkle.safetensors")
    (models / "notes.txt").write_text("not a model")
    return models


class Server:
    def __init__(self, *flags, key=None, **options):
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        keeps = () if "--gallery" in flags or "env" in options else ("--no-gallery",)
        arguments = command(
            "serve", "--port", 0, "-t", 1, "--grace", 0, *keeps, *(("--api-key", key) if key else ()), *flags
        )
        self.process = subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=self.log, text=True, **options)
        self.url = self.process.stdout.readline().strip()
        assert self.url.startswith("http://"), self.messages()
        self.port = int(self.url.rsplit(":", 1)[1])
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.pool = ThreadPoolExecutor()
        self.status = 0  # that it must exit with

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        """A server that has crashed, or that a sanitizer has complained of, fails its test."""
        self.process.terminate()
        try:
            assert self.process.wait(PATIENCE) == self.status, self.messages()
            assert "Sanitizer" not in self.messages() and "runtime error" not in self.messages(), self.messages()
        finally:
            self.process.kill()
            self.process.stdout.close()
            self.pool.shutdown()
            self.log.close()

    def messages(self):
        return Path(f"/proc/self/fd/{self.log.fileno()}").read_text(errors="replace")

    def request(self, method, path, body=None, headers=None, **options):
        headers = self.headers | (headers or {})
        return requests.request(method, self.url + path, json=body, headers=headers, timeout=PATIENCE, **options)

    def call(self, method, path, body=None):
        response = self.request(method, path, body)
        assert response.ok, response.text
        return response.json()

    def get(self, path):
        return self.call("GET", path)

    def post(self, path, body=None):
        return self.call("POST", path, body)

    def post_meanwhile(self, path, body):
        return self.pool.submit(self.request, "POST", path, body)

    def submit(self, **order):
        return f"/api/v1/jobs/{self.post('/api/v1/jobs', order)['id']}"

    def events(self, job):
        with self.request("GET", f"{job}/events", stream=True) as response:
            assert response.headers["Content-Type"] == "text/event-stream"
            for line in response.iter_lines(None, decode_unicode=True):
                field, _, value = line.partition(": ")
                if field == "event":
                    name = value
                elif field == "data":
                    yield name, json.loads(value)

    def finish(self, **order):
        return list(self.events(self.submit(**order)))[-1][1]

    def picture(self, url):
        return Image.open(io.BytesIO(self.request("GET", url).content))

    def metrics(self):
        found = text_string_to_metric_families(self.request("GET", "/metrics").text)
        return {":".join([s.name, *s.labels.values()]): s.value for family in found for s in family.samples}

    def wait_for(self, running, waiting=0):
        until(
            lambda: [self.request("GET", "/health").json()[key] for key in ("running", "waiting")] == [running, waiting]
        )

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)

    def send_raw(self, path, body):
        """Gives the socket, for the test to close when it likes."""
        connection, text = self.connect(), json.dumps(body)
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()
        )
        return connection


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def blamed(response):
    error = response.json()["error"]
    error = error if isinstance(error, dict) else response.json()
    field = error.get("field") or error.get("param")
    assert (error.get("message") or error["detail"]).startswith(field or "")
    return response.status_code, field


def file_of(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def encoded(image, kind="PNG", **options):
    return base64.b64encode(file_of(image, kind, **options)).decode()


def decoded(text):
    return Image.open(io.BytesIO(base64.b64decode(text.split(",")[-1])))


def from_command_line(model, *flags, command="generate", compat="a1111", **pictures):
    """What the server must agree with. The program's own tests hold it to diffusers and A1111."""
    with tempfile.TemporaryDirectory() as folder:
        for flag, image in pictures.items():
            image.save(f"{folder}/{flag}.png")
            flags += (f"--{flag.replace('_', '-')}", f"{folder}/{flag}.png")
        result = gesso(command, "-m", model, "--compat", compat, "-t", 1, "-o", folder, *flags)
        return [Image.open(io.BytesIO(Path(picture["path"]).read_bytes())) for picture in result["pictures"]]


def assert_same(actual, expected, recorded=True):
    assert len(actual) == len(expected) > 0
    for ours, theirs in zip(actual, expected, strict=True):
        assert np.array_equal(ours, theirs)
        assert not recorded or ours.info["parameters"] == theirs.info["parameters"]
