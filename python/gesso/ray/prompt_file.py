"""Reads a --prompt-file as the program does, except that a bad line spares the rest."""

import ctypes
import json
import re
import sys
from dataclasses import dataclass
from typing import Any

from gesso import _abi
from gesso._work import logger
from gesso.errors import Error
from gesso.ray.flags import FLAGS, INT64_LIMIT, Flag, Settings

MAX_BYTES, MAX_COUNT = 100_000_000, 10_000
SPACES = " \t\f\v\u00a0\u3000\u200b"


@dataclass(frozen=True)
class Line:
    number: int
    settings: Settings
    count: int
    first: int  # the place of its first picture among the file's
    has_own_output: bool
    problem: str | None


def read_text(path: str) -> str:
    with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of 100 MB")
    text, guessed = ctypes.c_char_p(), ctypes.c_bool()
    try:
        _abi.call(_abi.library.gesso_text_decode, content, len(content), text, guessed)
        if guessed:
            logger.warning("%s is not Unicode, and is read as Windows-1252; if that is wrong, save it as UTF-8", path)
        return _abi.text(text.value or b"")
    except Error as reason:
        raise ValueError(f"{path}: {reason}") from None
    finally:
        _abi.library.gesso_text_free(text)


def _is_json(path: str, text: str) -> bool:
    """A prompt may begin with a brace too, as in "{masterpiece}, a fox"."""
    return path.lower().endswith((".jsonl", ".ndjson", ".json")) or bool(re.search(r'(?m)^[ \t\[]*\{[ \t\n]*"', text))


def _as_typed(value: Any, in_list: bool = False) -> str:
    """What would be given to the flag."""
    if isinstance(value, list):
        return f"[{', '.join(_as_typed(item, in_list=True) for item in value)}]"
    if isinstance(value, float):  # spreadsheets write 20 as 20.0
        return f"{value:.15g}" + (".0" if in_list and value.is_integer() else "")
    return value if isinstance(value, str) and not in_list else json.dumps(value)


def _flag_value(flag: Flag, value: Any) -> Any:
    values = value if flag.kind == "LIST" and isinstance(value, list) else [value]
    if any(isinstance(item, dict) or (isinstance(item, list) and flag.name != "sigmas") for item in values):
        raise ValueError(f'"{flag.name}" takes one value')
    parsed = [flag.parse(_as_typed(item)) for item in values]
    return parsed if flag.kind == "LIST" else parsed[0]


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise ValueError(f'it has "{max(keys, key=keys.count)}" twice')
    return dict(pairs)


def _read_object(line: str) -> tuple[dict[str, Any], list[str]]:
    """The settings that can be read, and what is wrong with the others."""
    try:
        given = json.loads(line, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as reason:
        cause = f"{reason.msg}, at column {reason.colno}" if isinstance(reason, json.JSONDecodeError) else reason
        return {}, [f"this is not one JSON object on a line of its own: {cause}"]
    if not isinstance(given, dict):
        return {}, ["this is not one JSON object on a line of its own"]
    settings, problems = {}, []
    for key, value in given.items():
        flag = FLAGS.get(re.sub("[_ ]", "-", key).lower())
        if not flag or not flag.concerns_one_picture:
            problems.append(f'"{key}" is not a setting of one picture; the keys are flags, such as "negative_prompt"')
        elif value is not None and not (value == [] and flag.kind == "LIST"):
            try:
                settings[flag.name] = _flag_value(flag, value)
            except ValueError as reason:
                problems.append(str(reason))
    return settings, problems


def read_lines(flags: Settings) -> list[Line]:
    """A bad line keeps its seeds and its place, so that mending it changes no other line's pictures."""
    path = flags["prompt-file"]
    text = read_text(path)
    as_json = _is_json(path, text)
    if not as_json and "prompt" in flags:
        raise ValueError("give -p or a file of prompts, not both")
    lines: list[Line] = []
    pictures = 0
    for number, typed in enumerate(text.split("\n"), 1):
        if not (line := typed.strip(SPACES)):
            continue
        own, problems = _read_object(line) if as_json else ({"prompt": line}, [])
        settings = {**flags, **({"seed": flags["seed"] + pictures} if flags.get("seed", -1) >= 0 else {}), **own}
        count = settings.pop("count", 1)
        if "prompt" not in settings:
            problems.append('it has no "prompt"')
        if count > MAX_COUNT:
            problems.append(f"--count is over the limit of {MAX_COUNT}")
            count = 1
        if settings.get("seed", -1) >= INT64_LIMIT - count:
            problems.append("--seed is too large")
        lines.append(Line(number, settings, count, pictures, "output" in own, problems[0] if problems else None))
        pictures += count
    if not lines:
        raise ValueError(f"{path} holds no prompts")
    return lines
