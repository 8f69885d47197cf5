"""The command line of gesso-ray."""

import argparse
import json
import logging
import os
import sys
from typing import Any

from gesso._work import logger
from gesso.ray.batch import MISTAKES, Batch
from gesso.ray.cluster import Placement
from gesso.ray.flags import FLAGS, Settings

EXIT_FAILED, EXIT_INTERRUPTED = 1, 130
# These are about one process, or one picture.
LEFT_OUT = ("from", "keep-parts", "batch-size", "preview", "pass-stats", "help")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "gesso-ray",
        "gesso-ray -m MODEL --prompt-file FILE.jsonl [-o DIR/] [--workers N] [--address ADDRESS] [FLAGS]",
        "Run a prompt file on Ray, with the flags of 'gesso generate'.",
        allow_abbrev=False,
    )
    ray = parser.add_argument_group("Ray")
    ray.add_argument("--address", help="of a cluster: HOST:PORT, or auto [a new instance on this machine]")
    ray.add_argument("--workers", type=int, metavar="N", help="each holds the model [one for each machine]")
    ray.add_argument("--gpus", type=float, default=0, metavar="X", help="how many Ray reserves for each worker [0]")
    groups = {title: parser.add_argument_group(title) for title in dict.fromkeys(f.group for f in FLAGS.values())}
    for flag in FLAGS.values():
        if flag.name in LEFT_OUT:
            continue
        spellings = [f"-{flag.letter}", f"--{flag.name}"] if flag.letter else [f"--{flag.name}"]
        form: dict[str, Any] = {"metavar": flag.argument, "action": "append" if flag.kind == "LIST" else "store"}
        if flag.kind == "FLAG":
            form = {"action": "store_const", "const": "true"}
        meaning = "of each worker [its share of the machine]" if flag.name == "threads" else flag.help
        groups[flag.group].add_argument(*spellings, dest=flag.name, help=meaning.replace("%", "%%"), **form)
    return parser


def _read_arguments() -> tuple[Settings, Placement]:
    parser = _parser()
    given = vars(parser.parse_args())
    if given["prompt-file"] is None:
        parser.error("name the file of prompts, with --prompt-file")
    if (given["workers"] is not None and given["workers"] < 1) or not given["gpus"] >= 0:
        parser.error("--workers must be at least 1, and --gpus at least 0")
    try:
        flags = {name: FLAGS[name].parse(text) for name, text in given.items() if name in FLAGS and text is not None}
    except ValueError as reason:
        parser.error(str(reason))
    return flags, Placement(given["address"], given["workers"], flags.get("threads"), given["gpus"])


class _Console(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return {"ERROR": "gesso-ray: ", "WARNING": "warning: "}.get(record.levelname, "") + record.getMessage()


def _show_messages(flags: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Console())
    logger.addHandler(handler)
    logger.propagate = False
    level = logging.DEBUG if "verbose" in flags else logging.INFO
    logger.setLevel(logging.ERROR if "quiet" in flags else level)


def main() -> int:
    flags, placement = _read_arguments()
    _show_messages(flags)
    results, sys.stdout = sys.stdout.buffer, sys.stderr  # Ray prints its news of workers

    def show(result: str) -> None:
        results.write(os.fsencode(result) + b"\n")
        results.flush()

    try:
        batch = Batch(flags, (lambda _: None) if "json" in flags else show)
        batch.paint(placement)
    except MISTAKES as reason:
        logger.error("%s", reason)
        return EXIT_FAILED
    except KeyboardInterrupt:
        logger.error("stopped; the same command goes on from here")
        return EXIT_INTERRUPTED
    failed = [{"line": line, "message": message} for line, message in sorted(batch.failures.items())]
    if "json" in flags:
        show(json.dumps({"pictures": batch.pictures, "finished_earlier": batch.finished_earlier, "failed": failed}))
    if failed:
        logger.error("%d %s failed; the rest are finished", len(failed), "line" if len(failed) == 1 else "lines")
    return EXIT_FAILED if failed else 0


if __name__ == "__main__":
    sys.exit(main())
