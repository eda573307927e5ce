"""`secfedner run`, `distil` and `compare`."""

import json
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

from secfedner import comparing
from secfedner.cli.common import plan_of, say, settings_of
from secfedner.cli.flags.settings import Values
from secfedner.errors import RunError
from secfedner.report.summary import print_comparison, print_summary, print_tagged
from secfedner.runs.folder import RunFolder
from secfedner.runs.result import Result, result_json
from secfedner.starter.demo import EXAMPLE
from secfedner.tagger import Tagger
from secfedner.train import run as running
from secfedner.train.compare import choose_folder, has_comparison
from secfedner.vocab import named_vectors

# The keyword of each flag that is no setting, by the flag's name among the parsed arguments.
_RENAMED = {
    "site": "sites",
    "site_test": "site_tests",
    "site_dev": "site_devs",
    "from": "initial_model",
}
_SAME = (
    *("train", "dev", "test", "unlabelled", "site_unlabelled", "vectors", "encoder"),
    *("public_examples", "alone", "measure", "dataset", "epsilon_limit", "no_dp"),
    *("resume", "workers", "device", "keep_features"),
)


def _keywords(arguments: Namespace) -> dict[str, Any]:
    return {
        _RENAMED.get(name, name): value
        for name, value in vars(arguments).items()
        if value is not None and (name in _SAME or name in _RENAMED)
    }


def _say_stopped(again: str | None) -> None:
    say(f"Stopped. Go on with: {again}" if again else "Stopped.")


def run(arguments: Namespace) -> None:
    _train(running.run, arguments)


def distil(arguments: Namespace) -> None:
    _train(partial(running.distil, arguments.teacher_path), arguments)


def _train(train: Callable[..., Result], arguments: Namespace) -> None:
    folder = RunFolder.choose(arguments.out, arguments.resume)
    try:
        result = train(plan_of(arguments), out=folder.path, progress=True, **_keywords(arguments))
    except KeyboardInterrupt:
        again = f"secfedner run --resume --out {shlex.quote(str(folder.path))}"
        _say_stopped(again if folder.has_run else None)
        raise
    if arguments.json:
        print(json.dumps(result_json(result)))
        return
    print_summary(result)
    if result.synthetic:
        print_tagged(EXAMPLE, Tagger.load(folder.path).tag(EXAMPLE))


def compare(arguments: Namespace) -> None:
    settings: dict[str, Any] = {
        name: list(given) if isinstance(given, Values) else [given]
        for name, given in settings_of(arguments).items()
    }
    folder = choose_folder(arguments.out, arguments.resume)
    again = f"secfedner compare --resume --out {shlex.quote(str(folder))}"
    try:
        done = comparing.compare(
            arguments.plan,
            out=folder,
            may_download=_offer,
            progress=True,
            **_keywords(arguments),
            **settings,
        )
    except KeyboardInterrupt:
        _say_stopped(again if has_comparison(folder) else None)
        raise
    if arguments.json:
        print(json.dumps(done.as_json()))
    else:
        can_retry = done.failures or done.lacks_vectors
        print_comparison(done.table, done.not_run, done.notes, folder, again if can_retry else None)
    if done.failures:
        sys.stdout.flush()
        raise RunError(f"{done.failures} of the runs failed, and are left out of the table.")


def _offer(name: str) -> bool:
    """Only a person who is there to say yes starts a download."""
    vectors = named_vectors.named(name)
    if not (vectors and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    say(f"Some runs need the public vectors {name}, a large file at {vectors.url}")
    if name == named_vectors.GLOVE.name:
        say("They are English. For another language, give --vectors fasttext-es, or the like.")
    print("Download them now? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
