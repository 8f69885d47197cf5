"""The prompt language and embeddings, against contexts that were put together piece by piece for diffusers."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.cli.addons import EXPECTED, SMALL, assert_gives, embedding, lora
from tests.cli.families import weights, write
from tests.cli.support import QUICK, REFERENCE, USAGE, assert_agrees, refusal, run
from tools.program import final_latents, gesso
from tools.setting_cases import READINGS, embedding_vectors

EMBEDDINGS = ("--embedding-dir", "embeddings")


@pytest.mark.parametrize("name", READINGS)
def test_a_prompt_is_read_as_a1111_reads_it(folder_of, name):
    case = READINGS[name]
    embedding(case.family)
    latents = final_latents(folder_of(case.family), *case.picture.flags(), *case.flags, *EMBEDDINGS)
    assert_agrees(latents, EXPECTED[f"reading/{name}"])


def test_a1111s_edits_count_the_calls_of_the_model(folder_of):
    def is_never_edited(when, compat):
        flags = (folder_of("tiny"), *SMALL, "--sampler", "heun", "--schedule", "linspace", "--compat", compat)
        return np.array_equal(final_latents(*flags, "-p", f"[a:b:{when}]"), final_latents(*flags, "-p", "a"))

    assert is_never_edited(2, "diffusers") and not is_never_edited(2, "a1111") and is_never_edited(3, "a1111")


def test_case_33_an_engine_takes_a_long_prompt_or_says_that_its_profile_does_not(folder_of):
    flags = READINGS["many-chunks"].picture.flags()
    gesso("compile", "-m", folder_of("tiny"), "-o", "free.gesso")
    assert_agrees(final_latents("free.gesso", *flags), EXPECTED["reading/many-chunks"])
    profiled = ("-m", folder_of("tiny"), "--image-size", "56x40", "-q")
    assert "770, outside the profile's range" in refusal("generate", *profiled, *flags, status=USAGE)


@pytest.mark.parametrize(
    ("prompts", "words"),
    [
        (("-p", "a fox AND a hen"), "does not compose"),
        (("-p", "a fox <hypernet:old:1>"), "<hypernet:old> is left out"),
        (("-n", "<lora:bad:1>"), "only text"),
        (("-p", "a BREAK " * 5, "-n", "b BREAK " * 7, "--compat", "a1111"), "the shorter is padded"),
    ],
)
def test_what_is_not_followed_is_named(toy, prompts, words):
    done = run("generate", "-m", toy, *QUICK, *prompts)
    assert done.returncode == 0 and words in done.stderr


@pytest.mark.parametrize(
    ("file", "key"),
    [("<my-style>", "emb_params"), ("deep/er/<MY-style>", "string_to_param.*"), ("learned_embeds", "<my-style>")],
)
def test_case_28_an_embedding_under_any_key_agrees_with_diffusers(folder_of, file, key):
    write({key: embedding_vectors(64)}, f"embeddings/{file}.safetensors")
    assert_gives("textual-inversion", folder_of("tiny"), "-p", "a <my-style> house", *EMBEDDINGS)


def test_case_28_one_vector_of_either_shape_is_the_word_that_it_was_copied_from(folder_of):
    table = next(w for name, w in weights("tiny", "text_encoder").items() if "token_embedding" in name)
    typed = final_latents(folder_of("tiny"), *SMALL, "-p", "a red house", "-n", "red")
    for vector in (table[736], table[736:737].astype(np.float32)):
        write({"anything": vector}, "embeddings/röd.safetensors")
        named = final_latents(folder_of("tiny"), *SMALL, "-p", "a RÖD house", "-n", "röd", *EMBEDDINGS)
        assert np.array_equal(named, typed)


def test_case_28_a1111s_pt_file(folder_of):
    Path("embeddings").mkdir()
    shutil.copy(REFERENCE / "embedding.pt", "embeddings/<my-style>.pt")
    assert_gives("textual-inversion", folder_of("tiny"), "-p", "a <my-style> house", *EMBEDDINGS)


def test_case_28_an_embedding_that_does_not_fit_is_an_error_once_it_is_named(folder_of):
    write({"emb_params": np.ones((2, 1024), np.float32)}, "embeddings/newer.safetensors")
    write({"emb_params": np.ones((76, 64), np.float32)}, "embeddings/long.safetensors")
    write({"emb_params": np.full((1, 64), np.nan, np.float32)}, "embeddings/broken.safetensors")
    embedding("tiny")
    lora("older", "embeddings/misplaced.safetensors")
    flags = ("generate", *QUICK, *EMBEDDINGS, "-q", "-m")
    assert run(*flags, folder_of("tiny")).returncode == 0
    for name, words in {"newer": "for SD 2.x", "long": "76 vectors", "broken": "NaN", "misplaced": "a LoRA"}.items():
        assert words in refusal(*flags, folder_of("tiny"), "-p", name)
    assert "no vectors for the text_encoder_2" in refusal(*flags, folder_of("sdxl"), "-p", "mystyle")
    assert "no such folder" in refusal(*flags, folder_of("tiny"), "--embedding-dir", "nowhere")
