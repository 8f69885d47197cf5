"""What is wrong with a request is named, and what is only untidy is taken."""

import base64
import json
import textwrap

import pytest
from PIL import Image

from tests.server.support import (
    GENERATIONS,
    IMG2IMG,
    JOBS,
    MASK,
    PHOTO,
    QUICK,
    TXT2IMG,
    assert_same,
    blamed,
    decoded,
    encoded,
    file_of,
)

CUT = base64.b64encode(file_of(PHOTO)[:-200]).decode()


@pytest.mark.parametrize("path", [JOBS, TXT2IMG, GENERATIONS])
@pytest.mark.parametrize(
    ("body", "field"),
    [
        (b"", "body"),
        (b"[1]", "body"),
        (b"prompt=a", "body"),
        (b"[" * 100000, "body"),
        (b'{"prompt": "a", "steps": NaN}', "steps"),
        (b'{"seed": 99999999999999999999}', "seed"),
        (b'{"steps": 1, "prompt": "caf\xe9"}', "prompt"),
        (b'{"prompt": "a\\u0000"}', "prompt"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_json(server, path, body, field):
    assert blamed(server.request("POST", path, data=body)) == (400, field)


@pytest.mark.parametrize(("path", "status"), [(JOBS, 422), (TXT2IMG, 422), (GENERATIONS, 400)])
@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("steps", 0),
        ("steps", 1001),
        ("steps", 2.5),
        ("steps", "many"),
        ("steps", True),
        ("steps", 2**32 + 1),
        ("seed", -2),
        ("seed", 2**63 - 1),
        ("seed", 1e300),
        ("cfg_scale", "nan"),
        ("cfg_scale", 1e39),
        ("cfg_scale", []),
        ("prompt", 5),
        pytest.param("negative_prompt", "a" * 65537, id="long"),
    ],
)
def test_bad_values(server, path, status, field, value):
    assert blamed(server.request("POST", path, QUICK | {field: value})) == (status, field)


@pytest.mark.parametrize(
    ("path", "fields", "status", "field"),
    [
        (JOBS, {"width": 60}, 422, "width"),
        (JOBS, {"height": 8200}, 422, "height"),
        (JOBS, {"count": 65}, 422, "count"),
        (JOBS, {"step": 3}, 422, "step"),
        (JOBS, {"sampler": "quick"}, 422, "sampler"),
        (JOBS, {"schedule": "quick"}, 422, "schedule"),
        (JOBS, {"mask": encoded(MASK)}, 422, "mask"),
        (JOBS, {"init_image": encoded(PHOTO), "mask": encoded(Image.new("L", PHOTO.size))}, 422, "mask"),
        (JOBS, {"controls": [{"model": "edges"}]}, 422, "controls[0].image"),
        (JOBS, {"controls": [{"model": "edges", "image": encoded(PHOTO)}] * 9}, 422, "controls[8].model"),
        (JOBS, {"controls": [7]}, 422, "controls[0]"),
        (JOBS, {"model": "edges"}, 404, "model"),
        (JOBS, {"model": "ink"}, 422, "model"),
        (TXT2IMG, {"sampler_name": "Restart"}, 404, "sampler_name"),
        (TXT2IMG, {"batch_size": 8, "n_iter": 9}, 422, "n_iter"),
        (TXT2IMG, {"override_settings": []}, 422, "override_settings"),
        (IMG2IMG, {}, 422, "init_images"),
        (IMG2IMG, {"init_images": ["not base64!"]}, 422, "init_images[0]"),
        (IMG2IMG, {"init_images": [CUT]}, 422, "init_images[0]"),
        (IMG2IMG, {"init_images": [encoded(PHOTO, "BMP")]}, 422, "init_images[0]"),
        (IMG2IMG, {"init_images": [encoded(PHOTO)], "mask": "AAAA"}, 422, "mask"),
        (IMG2IMG, {"init_images": [encoded(PHOTO)], "resize_mode": 2, "width": 40}, 422, "resize_mode"),
        ("/sdapi/v1/png-info", {"image": ""}, 422, "image"),
        ("/sdapi/v1/extra-single-image", {"image": encoded(PHOTO), "upscaler_1": "ESRGAN_4x"}, 404, "upscaler_1"),
        ("/sdapi/v1/extra-batch-images", {"imageList": [{"data": CUT}]}, 422, "imageList[0].data"),
        (GENERATIONS, {"prompt": None}, 400, "prompt"),
        (GENERATIONS, {"size": "60x40"}, 400, "size"),
    ],
)
def test_bad_fields(server, path, fields, status, field):
    assert blamed(server.request("POST", path, QUICK | fields)) == (status, field)


def test_untidy_requests_give_the_same_picture(server):
    def result(body):
        return [decoded(server.request("POST", IMG2IMG, data=body).json()["images"][0])]

    clean = result(json.dumps(QUICK | {"init_images": [encoded(PHOTO)]}))
    wrapped, url_safe = (
        "\r\n".join(textwrap.wrap(encoded(PHOTO), 76)),
        base64.urlsafe_b64encode(file_of(PHOTO)).decode(),
    )
    for picture in (f"data:image/png;base64,{wrapped}\n", url_safe.rstrip("="), encoded(PHOTO, "WEBP", lossless=True)):
        untidy = {"seed": "5", "steps": 3.0, "mask": "", "tiling": None, "init_images": [picture]}
        assert_same(result(json.dumps(QUICK | untidy).encode("utf-8-sig")), clean)


def test_a_cut_form(server):
    body = b'--x\r\nContent-Disposition: form-data; name="prompt"\r\n\r\na hou'
    response = server.request(
        "POST", "/v1/images/edits", data=body, headers={"Content-Type": "multipart/form-data; boundary=x"}
    )
    assert blamed(response) == (400, "body")


def test_wrong_paths_and_methods(server):
    assert blamed(server.request("GET", "/sdapi/v1/%ff<b>")) == (404, None)
    response = server.request("PUT", "/sdapi/v1/options", {})
    assert (response.status_code, response.headers["Allow"]) == (405, "GET, POST")
    assert server.request("HEAD", "/health").status_code == server.request("GET", "//v1/models").status_code == 200


def test_a_size_that_cannot_fit_in_memory(server):
    response = server.request("POST", TXT2IMG, QUICK | {"width": 8192, "height": 8192, "batch_size": 64})
    assert response.status_code == 422 and "memory" in response.json()["detail"]
