"""The start, clients that leave or dawdle, failures, and the end."""

import os
import select
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import requests

from tests.cli import families
from tests.cli.support import FAILURE, USAGE, command, refusal, run
from tests.server.support import (
    ENDLESS,
    PHOTO,
    QUICK,
    QUICK_FLAGS,
    TXT2IMG,
    Server,
    assert_same,
    decoded,
    encoded,
    from_command_line,
    until,
)
from tools.program import gesso


def painted(server, **fields):
    return [decoded(server.post(TXT2IMG, QUICK | {"sampler_name": "DPM++ 2M"} | fields)["images"][0])]


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (("--port", 65536), USAGE, "--port"),
        (("--queue", 65), USAGE, "--queue"),
        (("--api-key", ""), USAGE, "empty"),
        (("--api-key", "a", "--no-auth"), USAGE, "contradicts"),
        (("--allow-origin", "*"), USAGE, "one site"),
        (("--models", "absent"), FAILURE, "no such folder"),
        (("--models", "."), FAILURE, "holds no model"),
        (("-m", "./absent.safetensors"), FAILURE, "absent.safetensors"),
        (("-m", "demo", "--control-net", "demo"), FAILURE, "is no ControlNet"),
        (("-m", "demo", "--lora", "absent.safetensors"), FAILURE, "absent.safetensors"),
    ],
)
def test_a_start_that_fails_says_why(flags, status, words):
    assert words in refusal("serve", "-q", "--no-gallery", "--port", 0, *flags, status=status)


def test_more_starts_that_fail(server, models):
    assert "--port" in refusal("serve", "--no-gallery", "--port", server.port)
    assert "--vae" in refusal("serve", "-q", "--no-gallery", "--port", 0, "-m", models / "VAE/other")
    Path("file").touch()
    assert "--no-gallery" in refusal("serve", "--gallery", "file/gallery")
    assert "serve" in run("--help").stdout


def test_it_is_alive_before_it_is_ready():
    """The model is a hub's, and the hub here never answers."""
    with socket.create_server(("127.0.0.1", 0)) as hub:
        variables = os.environ | {"HF_HUB_OFFLINE": "0", "HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}"}
        arguments = command("serve", "-m", "owner/name", "--port", 0, "--no-gallery")
        with subprocess.Popen(arguments, env=variables, stderr=subprocess.PIPE, text=True) as process:
            try:
                url = f"http://127.0.0.1:{process.stderr.readline().split()[-1]}"
                paths = ("/health/alive", "/", "/health", "/health/ready", "/v1/models")
                assert [requests.get(url + path).status_code for path in paths] == [200, 200, 503, 503, 503]
                assert requests.get(f"{url}/health").json()["state"] == "starting"
            finally:
                process.terminate()
        assert process.returncode == 0


def test_the_model_flags(models, first, tiny):
    flags = ("--lora", f"{models}/Lora/styles/ink.safetensors:0.5", "--clip-skip", 2, "--precision", "fp32")
    with Server("-m", first, "--refiner", tiny, *flags) as server:
        other = painted(server, override_settings={"sd_model_checkpoint": "tiny"})
        assert_same(other, from_command_line(tiny, *QUICK_FLAGS, "--precision", "fp32"))
        assert_same(painted(server), from_command_line(first, *QUICK_FLAGS, *flags))


def test_an_engines_own_control_net(models, first):
    gesso("compile", "-m", first, "--control-net", models / "ControlNet/edges", "-o", "steered.gesso")
    with Server("--models", ".") as server:
        [net] = server.get("/controlnet/model_list")["model_list"]
        actual = painted(server, alwayson_scripts={"ControlNet": {"args": [{"model": net, "image": encoded(PHOTO)}]}})
    assert_same(actual, from_command_line("steered.gesso", *QUICK_FLAGS, control_image=PHOTO))


@pytest.mark.parametrize(("path", "fields"), [(TXT2IMG, {}), ("/v1/images/generations", {"stream": True})])
def test_a_client_that_leaves_cancels_its_job(server, path, fields):
    before = server.metrics()["gesso_jobs_ended_total:cancelled"]
    with server.send_raw(path, ENDLESS | fields | {"size": "256x256"}):
        server.wait_for(running=1)
        with server.send_raw(path, ENDLESS | fields):
            server.wait_for(running=1, waiting=1)
        server.wait_for(running=1)
    server.wait_for(running=0)
    assert server.metrics()["gesso_jobs_ended_total:cancelled"] == before + 2


def test_jobs_that_nobody_asks_after(tiny):
    with Server("-m", tiny, "--timeout", 1) as server:
        followed = server.submit(**ENDLESS)
        stream = server.events(followed)
        next(stream)
        detached, forgotten = server.submit(**QUICK, detached=True), server.submit(**QUICK)
        patient = server.post_meanwhile(TXT2IMG, QUICK)
        until(lambda: server.metrics()["gesso_jobs_ended_total:cancelled"] == 1)
        assert [server.get(job)["state"] for job in (followed, forgotten)] == ["running", "cancelled"]
        stream.close()
        assert patient.result().ok
        assert [server.get(job)["state"] for job in (followed, detached)] == ["cancelled", "done"]


def test_slow_clients_are_dropped(tiny):
    head = b"POST /sdapi/v1/txt2img HTTP/1.1\r\nHost: localhost\r\n"
    with Server("-m", tiny, "--timeout", 0.5) as server:
        for start, drip in [(b"", b""), (head + b"X: ", b"x"), (head + b"Content-Length: 9999\r\n\r\n", b" ")]:
            with server.connect() as slow:
                slow.sendall(start)
                assert server.get("/health")["ready"]
                deadline = time.monotonic() + 20
                while not select.select([slow], [], [], 0.1)[0]:
                    assert time.monotonic() < deadline
                    slow.sendall(drip)


def test_failures_leave_the_model_that_it_had(first):
    Path("models").mkdir()
    shutil.copy(first, "models/a.safetensors")
    tensors, bias = families.original("sd1"), families.UNET + "out.2.bias"
    kernel = families.UNET + "out.2.weight"
    with Server("--models", "models") as server:
        expected = from_command_line("models/a.safetensors", *QUICK_FLAGS)
        Path("models/a.safetensors").unlink()  # so it cannot merely be opened again
        Path("models/cut.safetensors").write_bytes(first.read_bytes()[:-1000])
        families.write(tensors | {kernel: np.full(tensors[kernel].shape, 1e30, np.float32)}, "models/huge.safetensors")
        families.write(tensors | {bias: np.full(tensors[bias].shape, 3e38, np.float32)}, "models/wild.safetensors")
        assert [model["title"] for model in server.get("/sdapi/v1/sd-models")] == ["huge", "wild"]
        for path, body, field in [
            ("/sdapi/v1/options", {"sd_model_checkpoint": "cut"}, "sd_model_checkpoint"),
            ("/sdapi/v1/options", {"sd_model_checkpoint": "huge", "randn_source": "CPU"}, "sd_model_checkpoint"),
            ("/sdapi/v1/options", {"CLIP_stop_at_last_layers": 60}, "CLIP_stop_at_last_layers"),
            (TXT2IMG, QUICK | {"prompt": "<lora:absent:1>"}, None),
        ]:
            response = server.request("POST", path, body)
            assert not response.ok and response.json()["field"] == field
            assert server.get("/sdapi/v1/options")["sd_model_checkpoint"] == "a"
            assert_same(painted(server), expected)
        assert server.metrics()["gesso_model_loads_total"] == 1 and "leaving out cut" in server.messages()
        assert server.finish(**QUICK, model="wild")["error"]["status"] == 500
        shutil.copy(first, "models/a.safetensors")
        assert_same(painted(server), expected)


def test_sigterm_lets_the_running_job_finish(tiny):
    with Server("-m", tiny, "--grace", 60) as server:
        running = server.post_meanwhile(TXT2IMG, QUICK | {"steps": 1000})
        server.wait_for(running=1)
        waiting = server.post_meanwhile(TXT2IMG, QUICK)
        server.wait_for(running=1, waiting=1)
        server.process.terminate()
        assert waiting.result().status_code == 503 and "Retry-After" in waiting.result().headers
        assert decoded(running.result().json()["images"][0]).size == (56, 40)
        server.process.wait()


@pytest.mark.parametrize(("grace", "signals"), [(1, 1), (600, 2)])
def test_sigterm_cancels_what_takes_too_long(tiny, grace, signals):
    with Server("-m", tiny, "--grace", grace) as server:
        stream = server.events(server.submit(**ENDLESS))
        until(lambda: next(stream)[0] == "preview")
        server.process.send_signal(signal.SIGTERM)
        if signals == 2:
            until(lambda: server.request("GET", "/health").status_code == 503)
            assert server.get("/health/alive")["state"] == "stopping"
            assert server.request("POST", TXT2IMG, QUICK).status_code == 503
            server.process.send_signal(signal.SIGTERM)
        name, job = list(stream)[-1]
        assert (name, job["state"], job["error"]["status"]) == ("end", "cancelled", 503)
        server.process.wait()


def test_ctrl_c_does_not_wait(tiny):
    with Server("-m", tiny, "--grace", 600) as server:
        running = server.post_meanwhile(TXT2IMG, ENDLESS)
        server.wait_for(running=1)
        server.process.send_signal(signal.SIGINT)
        server.status = 130
        assert running.result().status_code == 503
        server.process.wait()


def test_metrics_count_what_happens(server):
    before = server.metrics()
    server.post(TXT2IMG, QUICK | {"n_iter": 3})
    server.request("POST", TXT2IMG, QUICK | {"prompt": "<lora:absent:1>"})
    gained = {name: value - before.get(name, 0) for name, value in server.metrics().items()}
    expected = {
        "gesso_jobs_accepted_total": 2,
        "gesso_jobs_ended_total:done": 1,
        "gesso_jobs_ended_total:failed": 1,
        "gesso_pictures_total": 3,
        "gesso_job_run_seconds_bucket:+Inf": 2,
        "gesso_http_responses_total:404": 1,
    }
    assert {name: gained[name] for name in expected} == expected
