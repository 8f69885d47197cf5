"""Pictures in and out, against Pillow and against the formats' own arithmetic."""

import io
import resource
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from tests.cli.pictures import BRIEF, box_mask, difference, loaded, painted, pixels_of, png_chunk, saved, write_png
from tests.cli.support import QUICK, USAGE, command, limited, refusal, run
from tools.pipeline_cases import photograph
from tools.program import final_latents, gesso
from tools.seeded import relative_error

PHOTO = photograph(37, 29)
GREY, COLOUR, PALETTE, GREY_ALPHA, COLOUR_ALPHA = 0, 2, 3, 4, 6
AFTER_HEADER = 33  # of a PNG
PNG_FORMS = [(GREY, depth) for depth in (1, 2, 4, 8, 16)] + [(PALETTE, depth) for depth in (1, 2, 4, 8)]
PNG_FORMS += [(kind, depth) for kind in (COLOUR, GREY_ALPHA, COLOUR_ALPHA) for depth in (8, 16)]


def oriented(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return exif.tobytes()


@pytest.mark.parametrize(("kind", "depth"), PNG_FORMS)
@pytest.mark.needs("CODECS")
def test_every_form_of_png(kind, depth):
    channels = {COLOUR: 3, GREY_ALPHA: 2, COLOUR_ALPHA: 4}.get(kind, 1)
    dice = np.random.default_rng(depth)
    samples, palette = dice.integers(2**depth, size=(11, 13, channels)), dice.integers(256, size=(2**depth, 4))
    if kind == PALETTE:
        chunks, see_through = {"PLTE": bytes(palette[:, :3].ravel().tolist())}, bytes(palette[:, 3].tolist())
        with_key = palette[samples[..., 0]]
        plain = with_key[..., :3]
    else:
        chunks, see_through = {}, samples[3, 5].astype(">u2").tobytes()
        plain = np.round(samples * 255 / (2**depth - 1))
        with_key = np.dstack([plain, 255 * (samples != samples[3, 5]).any(-1)])
    for interlaced in (False, True):
        assert np.array_equal(loaded(write_png("a.png", samples, kind, depth, interlaced, **chunks)), plain)
        if kind <= PALETTE:
            path = write_png("a.png", samples, kind, depth, interlaced, **chunks, tRNS=see_through)
            assert np.array_equal(loaded(path), with_key)


@pytest.mark.needs("CODECS")
def test_a_png_with_a_gamma_or_other_primaries_is_seen_in_srgb():
    linear = np.round((PHOTO / 255) ** 2.2 * 65535).astype(int)
    assert (
        np.abs(loaded(write_png("a.png", linear, COLOUR, 16, gAMA=struct.pack(">I", 100000))) - PHOTO * 1.0).max() <= 1
    )
    assert np.array_equal(loaded(write_png("a.png", PHOTO, COLOUR, 8, gAMA=struct.pack(">I", 45455))), PHOTO)
    red_and_green_swapped = struct.pack(">8I", 31270, 32900, 30000, 60000, 64000, 33000, 15000, 6000)
    shown = loaded(write_png("a.png", PHOTO[..., [1, 0, 2]], COLOUR, 8, cHRM=red_and_green_swapped))
    assert difference(shown, PHOTO) < 1


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp"])
@pytest.mark.needs("CODECS")
def test_an_embedded_profile_is_applied(name):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"????").replace(b"gXYZ", b"rXYZ").replace(b"????", b"gXYZ")
    assert np.array_equal(loaded(saved(name, PHOTO, icc_profile=srgb)), pixels_of(name))
    shown = ImageCms.profileToProfile(
        Image.open(saved(name, PHOTO, icc_profile=swapped)), io.BytesIO(swapped), io.BytesIO(srgb)
    )
    assert difference(loaded(name), np.asarray(shown)) < 0.5 < 20 < difference(loaded(name), PHOTO)


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.jpg", "RGB", {}),
        ("a.jpg", "RGB", {"progressive": True, "subsampling": "4:2:2"}),
        ("a.jpg", "L", {"progressive": True}),
        ("a.jpg", "CMYK", {}),
        ("a.webp", "RGB", {}),
        ("a.webp", "RGB", {"lossless": True}),
        ("a.webp", "RGBA", {}),
        ("a.webp", "RGB", {"save_all": True, "append_images": [Image.new("RGB", (37, 29))]}),
        ("a.png", "RGB", {"save_all": True, "append_images": [Image.new("RGB", (37, 29))]}),
    ],
)
@pytest.mark.needs("CODECS")
def test_jpeg_webp_and_first_frames_are_seen_as_pillow_sees_them(name, mode, options):
    channels = np.dstack([PHOTO, PHOTO[::-1, :, 0]])[..., : len(mode)]
    Image.frombytes(mode, (37, 29), channels.tobytes()).save(name, **options)
    shown = np.atleast_3d(Image.open(name).convert("RGB" if mode == "CMYK" else mode))
    assert np.abs(loaded(name) - shown * 1.0).max() <= (mode == "CMYK")


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp"])
@pytest.mark.needs("CODECS")
def test_case_35_all_eight_orientations(name):
    for orientation in range(1, 9):
        upright = ImageOps.exif_transpose(Image.open(saved(name, PHOTO, exif=oriented(orientation))))
        assert np.array_equal(loaded(name), upright)
        assert upright.size == ((37, 29) if orientation < 5 else (29, 37))


def test_the_same_photograph_in_any_form_gives_the_same_result(quick):
    def result(path, mask="mask.png"):
        return final_latents(quick, *BRIEF, "-i", path, "--mask", mask, "--strength", 0.5)

    mask = box_mask(37, 29, 6, 6, 20, 20)
    expected = result(saved("plain.png", PHOTO), saved("mask.png", mask))
    turned = {"exif": oriented(6)}
    for path in (
        write_png("deep.png", PHOTO.astype(int) * 257, COLOUR, 16, interlaced=True),
        saved("opaque.png", np.dstack([PHOTO, np.full((29, 37), 255, np.uint8)])),
        saved("misnamed.jpg", np.rot90(PHOTO), format="webp", lossless=True, **turned),
    ):
        assert np.array_equal(result(path, saved("turned.png", np.rot90(mask), **turned)), expected)
    Image.fromarray(PHOTO).convert("CMYK").save("inks.jpg", quality=100)
    Image.fromarray(PHOTO).save("scans.jpg", quality=100, subsampling=0, progressive=True)
    lossy = max(relative_error(result(path), expected) for path in ("inks.jpg", "scans.jpg"))
    assert 20 * lossy < relative_error(result(saved("other.png", PHOTO[::-1])), expected)


@pytest.mark.parametrize(("flags", "colour"), [((), "white"), (("--background", "#2080f0"), "#2080f0")])
def test_case_36_what_is_transparent_shows_the_background(quick, flags, colour):
    picture = Image.fromarray(np.dstack([PHOTO, PHOTO[::-1, :, 0] // 64 * 85]))
    picture.save("a.png")
    mask = box_mask(37, 29, 0, 0, 4, 4)
    result = painted(quick, "-i", "a.png", "--mask", saved("mask.png", mask), *flags)
    shown = np.asarray(Image.alpha_composite(Image.new("RGBA", picture.size, colour), picture))[..., :3]
    assert np.abs(result - shown * 1.0)[mask == 0].max() <= 1


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp"])
def test_a_damaged_picture_is_refused_before_the_model_is_opened(name):
    whole = Path(saved(name, PHOTO)).read_bytes()
    for flags in (("-i", name), ("-i", saved("good.png", PHOTO), "--mask", name), ("--control-image", name)):
        Path(name).write_bytes(whole[: len(whole) * 4 // 5])
        said = refusal("generate", "-m", "absent", *BRIEF, *flags)
        assert name in said and "cut off" in said


@pytest.mark.parametrize("kind", [b"tEXt", b"sPLT"])
def test_a_png_chunk_is_not_given_the_gigabytes_that_it_claims(kind):
    whole = Path(saved("a.png", PHOTO)).read_bytes()
    Path("a.png").write_bytes(whole[:AFTER_HEADER] + struct.pack(">I", 0x7000_0000) + kind + whole[AFTER_HEADER:])
    assert "cut off" in refusal("inspect", "a.png")
    # A child of this process would count this one's peak too.
    measure = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    assert int(subprocess.check_output([sys.executable, "-c", measure, *command("inspect", "a.png")])) < 500_000  # kB


@pytest.mark.parametrize("keyword", [b"workflow", b"parameters"])
def test_png_notes_that_unpack_to_gigabytes_are_passed_over(keyword):
    whole = Path(saved("a.png", PHOTO)).read_bytes()
    vast = png_chunk(b"zTXt", keyword + b"\0\0" + zlib.compress(bytes(7_000_000))) * 2000
    ours = png_chunk(b"tEXt", b"parameters\0a fox")
    notes = ours + vast if keyword == b"parameters" else vast + ours
    Path("a.png").write_bytes(whole[:AFTER_HEADER] + notes + whole[AFTER_HEADER:])
    assert "a fox" in run("inspect", "a.png", **limited(resource.RLIMIT_CPU, 5)).stdout
    assert np.array_equal(loaded("a.png"), PHOTO)


def test_what_is_no_picture_for_gesso_is_named():
    Path("empty.png").touch()
    Path("page.png").write_text("<!DOCTYPE html><html></html>")
    flipped = bytearray(Path(saved("flipped.png", PHOTO)).read_bytes())
    flipped[len(flipped) // 2] ^= 1
    Path("flipped.png").write_bytes(flipped)
    write_png("huge.png", PHOTO, COLOUR, 8, IHDR=struct.pack(">IIBBBBB", 20000, 20000, 8, COLOUR, 0, 0, 0))
    words = {"empty.png": "empty", "page.png": "web page", "flipped.png": "damaged", "huge.png": "128 million"}
    for name, said in (words | {saved("a.gif", PHOTO): "GIF", "absent.png": "No such file"}).items():
        assert said in refusal("generate", "-m", "absent", *BRIEF, "-i", name)


@pytest.mark.parametrize(("name", "kind"), [("a.JPG", "JPEG"), ("a.webp", "WEBP")])
def test_a_jpeg_or_webp_holds_the_picture_and_its_parameters(quick, name, kind):
    flags = ("generate", "-m", quick, *QUICK, "-p", "赤い家 🏠")
    parameters = gesso(*flags, "-o", "a.png")["pictures"][0]["parameters"]
    gesso(*flags, "-o", name, "--quality", 100)
    picture = Image.open(name)
    assert picture.format == kind and difference(np.asarray(picture), pixels_of("a.png")) <= (kind == "JPEG")
    assert picture.getexif().get_ifd(0x8769)[0x9286] == b"UNICODE\0" + parameters.encode("utf-16-be")
    small = gesso(*flags, "--format", name[2:].lower(), "--quality", 10)["pictures"][0]["path"]
    assert small == f"gesso-00001.{name[2:].lower()}" and Path(small).stat().st_size < Path(name).stat().st_size


def test_parameters_too_long_for_a_jpegs_exif_are_kept(quick):
    prompt = "a" + " " * 40000 + "fox"
    gesso("generate", "-m", quick, *QUICK, "-p", prompt, "-o", "a.jpg")
    assert gesso("inspect", "a.jpg")["parameters"].startswith(prompt) and pixels_of("a.jpg").shape == (16, 16, 3)


def test_an_unknown_kind_of_output_is_refused():
    for flags in (("-o", "a.gif"), ("--preview", "a.gif"), ("--format", "gif"), ("--quality", 101)):
        refusal("generate", "-m", "absent", *QUICK, *flags, status=USAGE)


def test_runs_that_share_a_folder_never_take_the_same_name(quick):
    flags = ("generate", "-m", quick, *QUICK, "-W", 8, "-H", 8, "-b", 32, "--batch-size", 32, "-t", 1, "-q")
    runs = [subprocess.Popen(command(*flags, "-s", 32 * i), stdout=subprocess.PIPE, text=True) for i in range(4)]
    names = [name for painter in runs for name in painter.communicate()[0].split()]
    assert len(names) == len(list(Path().iterdir())) == 128
    assert all(f"Seed: {seed}," in Image.open(name).text["parameters"] for seed, name in enumerate(names))
