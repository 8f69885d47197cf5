"""What is past a limit is refused by a server that has 1 GB, and what is at the limit is done."""

import contextlib
import json
import resource

import pytest

from tests.cli.support import limited
from tests.server.support import ENDLESS, GENERATIONS, JOBS, PHOTO, QUICK, TXT2IMG, Server, blamed, encoded


@pytest.fixture
def server(tiny, first):
    with Server("-m", tiny, "--refiner", first, **limited(resource.RLIMIT_AS, 1 << 30)) as server:
        yield server


def test_the_pictures_of_a_job(server):
    small = QUICK | {"steps": 1, "width": 8, "height": 8}
    for path, fields, refusal in [
        (JOBS, {"count": 65}, (422, "count")),
        (TXT2IMG, {"n_iter": 65}, (422, "n_iter")),
        (TXT2IMG, {"batch_size": 5, "n_iter": 13}, (422, "n_iter")),
        (GENERATIONS, {"n": 65}, (400, "n")),
        ("/sdapi/v1/extra-batch-images", {"imageList": [{"data": encoded(PHOTO)}] * 65}, (422, "imageList")),
    ]:
        response = server.request("POST", path, small | fields)
        assert blamed(response) == refusal and "64" in response.text
    assert server.metrics()["gesso_jobs_accepted_total"] == 0
    assert len(server.post(TXT2IMG, small | {"batch_size": 8, "n_iter": 8})["images"]) == 64


def test_a_body(server):
    at_limit = json.dumps(QUICK).encode().ljust(64 << 20)
    for body in (at_limit + b" ", iter([at_limit, b" "])):  # the second does not state its length
        response = server.request("POST", TXT2IMG, data=body)
        assert response.status_code == 413 and "64 MB" in response.text
    assert blamed(server.request("POST", TXT2IMG, QUICK | {"script_args": [{}] * 100000})) == (413, "body")
    assert server.request("POST", TXT2IMG, data=at_limit).status_code == 200


def test_the_waiting_jobs(server):
    jobs = [server.submit(**ENDLESS)]
    server.wait_for(running=1)
    jobs += [server.submit(**ENDLESS) for _ in range(64)]
    switch = ("/sdapi/v1/options", {"sd_model_checkpoint": "first"})
    for path, body in [(JOBS, QUICK), (TXT2IMG, QUICK), (GENERATIONS, QUICK), switch]:
        response = server.request("POST", path, body)
        assert response.status_code == 429 and int(response.headers["Retry-After"]) >= 1
    assert server.metrics()["gesso_jobs_waiting"] == 64 and server.get("/health")["ready"]
    server.call("DELETE", jobs.pop())
    reply = server.post_meanwhile(TXT2IMG, QUICK)
    server.wait_for(running=1, waiting=64)
    for job in reversed(jobs):
        server.call("DELETE", job)
    assert reply.result().ok


def test_the_waiting_jobs_whose_clients_hold_on(server):
    server.submit(**ENDLESS)
    server.wait_for(running=1)
    with contextlib.ExitStack() as clients:
        for _ in range(64):
            clients.enter_context(server.send_raw(TXT2IMG, QUICK))
        server.wait_for(running=1, waiting=64)
        assert server.request("POST", TXT2IMG, QUICK).status_code == 429
