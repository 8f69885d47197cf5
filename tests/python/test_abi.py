"""gesso._abi against gesso.h, by the word of the C compiler."""

import ctypes
import re
import subprocess

import gesso
import pytest
from gesso import _abi

from tools.seeded import ROOT

HEADER = re.sub(r"//.*", "", (ROOT / "include/gesso.h").read_text())
STRUCTS = [kind for kind in vars(_abi).values() if ctypes.Structure in getattr(kind, "__bases__", ())]
ENUMS = [kind for kind in vars(_abi).values() if _abi.Choice in getattr(kind, "__bases__", ())]
SCALARS = {"?": "bool", "c": "char", "B": "uint8_t", "i": "int", "I": "unsigned", "l": "int64_t", "L": "size_t"}
SCALARS |= {"f": "float", "d": "double", "z": "char *"}
# Python never looks inside these.
OPAQUE = r"void|gesso_context"


def c_name(kind):
    name = next(name for name, value in vars(_abi).items() if value is kind)
    return "gesso" + re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)


def c_type(kind):
    """Without const, and with void for whatever is opaque."""
    if kind is None:
        return "void"
    if kind is _abi.ModelPointer:
        return "gesso_model *"
    if kind in STRUCTS + ENUMS or hasattr(kind, "_argtypes_"):
        return c_name(kind)
    if issubclass(kind, ctypes.Array):
        return f"{c_type(kind._type_)}[{kind._length_}]"
    if isinstance(kind._type_, type):
        return f"{c_type(kind._type_)} *"
    return "void *" if kind is ctypes.c_void_p else SCALARS[kind._type_]


def body(keyword, kind):
    return re.search(rf"typedef {keyword} {c_name(kind)} {{(.*?)}}", HEADER, re.S)[1]


def assert_in_c(*claims):
    header = re.sub(r"\bconst\b", "", HEADER)
    header = re.sub(rf"\b({OPAQUE}) \*", "void *", header)
    checks = "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    done = subprocess.run(["cc", "-fsyntax-only", "-xc", "-"], input=header + checks, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def same_type(expression, spelled):
    return f"__builtin_types_compatible_p(__typeof__({expression}), {spelled})"


def signature(result, arguments, pointer=""):
    return f"{c_type(result)} {pointer}({', '.join(map(c_type, arguments)) or 'void'})"


@pytest.mark.parametrize("kind", STRUCTS, ids=c_name)
def test_a_struct_has_the_headers_fields(kind):
    name = c_name(kind)
    assert [field for field, _ in kind._fields_] == re.findall(r"(\w+)(?:\[\w+\])?\s*[,;]", body("struct", kind))
    claims = [f"sizeof({name}) == {ctypes.sizeof(kind)}"]
    for field, field_type in kind._fields_:
        claims.append(f"offsetof({name}, {field}) == {getattr(kind, field).offset}")
        if not (field_type is ctypes.c_void_p and field.startswith("on_")):  # a callback that stays NULL
            claims.append(same_type(f"(({name} *)0)->{field}", c_type(field_type)))
    assert_in_c(*claims)


@pytest.mark.parametrize("kind", ENUMS, ids=c_name)
def test_an_enum_has_the_headers_values(kind):
    names = re.findall(r"GESSO_\w+", body("enum", kind))
    assert len(kind.words) == len(names), f"{kind.words} against {names}"
    assert all(name.endswith(f"_{word.upper()}") for name, word in zip(names, kind.words, strict=True))
    assert_in_c(*(f"{name} == {value}" for value, name in enumerate(names, kind.first)))


def test_the_functions_and_callbacks_have_the_headers_types():
    functions = [getattr(_abi.library, name) for name in _abi.PROTOTYPES]
    callbacks = [kind for name, kind in vars(_abi).items() if name.endswith("Callback")]
    assert_in_c(
        *(same_type(f.__name__, signature(f.restype, f.argtypes)) for f in functions),
        *(same_type(c_type(kind), signature(kind._restype_, kind._argtypes_, "(*)")) for kind in callbacks),
        f"GESSO_MAX_RANK == {_abi.MAX_RANK}",
    )


def test_the_comparison_notices_a_difference():
    with pytest.raises(AssertionError, match="static assertion failed"):
        assert_in_c(same_type("((gesso_generate_options *)0)->cfg_scale", "int"))


def test_all_state_one_version_and_one_default_model():
    assert f'#define GESSO_VERSION "{gesso.__version__}"' in HEADER
    assert f'\nversion = "{gesso.__version__}"' in (ROOT / "pyproject.toml").read_text()
    assert f"project(gesso VERSION {gesso.__version__} " in (ROOT / "CMakeLists.txt").read_text()
    assert f'#define GESSO_DEFAULT_MODEL "{gesso.pipeline.DEFAULT_MODEL}"' in HEADER


def test_every_exception_is_exported():
    assert {kind.__name__ for kind in gesso.errors.BY_STATUS.values()} <= set(gesso.__all__)
