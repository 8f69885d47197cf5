"""Each case in the list of inputs that broke other tools is named by a test."""

import re

import pytest

from tools.layouts import SHARED
from tools.seeded import ROOT


def test_every_field_case_has_a_test():
    table = SHARED / "field-cases.md"
    if not table.exists():
        pytest.skip("the list of field cases is not beside this checkout")
    tests = " ".join(path.read_text() for path in (ROOT / "tests").glob("*/test_*.*"))
    named = re.findall(r"\d+", " ".join(re.findall(r"cases?[ _]((?:\d+(?:, |[ _]and[ _])?)+)", tests)))
    assert set(re.findall(r"(?m)^\| (\d+) \|", table.read_text())) <= set(named)
