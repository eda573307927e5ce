"""`secfedner.compare`: from a user's arguments to a comparison, with its downloads and attacks."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from secfedner._arguments import (
    as_path,
    check_inputs,
    check_switches,
    name_or_path,
    optional_path,
    wrong_type,
)
from secfedner._files import PathLike
from secfedner.auditing.examine import measure_peer
from secfedner.data.reading import Source
from secfedner.datasets import get_data
from secfedner.errors import InputError, RunError
from secfedner.plan.files import settings_in
from secfedner.plan.plan import Plan
from secfedner.privacy.account import Account
from secfedner.report.terminal import display
from secfedner.train.compare import Comparison, choose_folder, compare_in, request_in
from secfedner.train.compute import ComputeOptions
from secfedner.train.grid import values_of
from secfedner.train.grid_request import GridRequest
from secfedner.train.sources import DataPaths
from secfedner.train.trials import Trials
from secfedner.vocab.vector_files import VectorsLike, as_vector_files, each_file


def compare(
    plan: Plan | PathLike | None = None,
    *,
    train: Source | None = None,
    sites: Sequence[Source] | None = None,
    dev: Source | None = None,
    test: Source | None = None,
    site_tests: Sequence[Source] | None = None,
    site_devs: Sequence[Source] | None = None,
    vectors: PathLike | Sequence[VectorsLike | None] | None = None,
    encoder: PathLike | Sequence[PathLike | None] | None = None,
    alone: bool = False,
    measure: bool = False,
    may_download: Callable[[str], bool] | None = None,
    dataset: str | None = None,
    epsilon_limit: float | None = None,
    no_dp: bool = False,
    out: PathLike | None = None,
    resume: bool = False,
    workers: int | None = None,
    device: str = "cpu",
    keep_features: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Comparison:
    """Train with every combination of some settings, as `secfedner compare` does.

    For example, `compare(train=notes, test=held_out, clients=[1, 8], seed=[1, 2, 3])` gives two
    rows of three runs each. With no list, it compares the vocabularies, with stand-ins and without,
    and with ε and without. Data is given as for `run`. Bad input is refused before anything is
    written. A run that fails is warned of, and left out of the table.

    Args:
        plan: The settings that all runs share, or the path of a plan file.
        train: Annotated data to split among the sites.
        sites: Each site's own annotated data, in place of `train`.
        dev: Held-out data that is scored during training.
        test: Held-out data that is scored at the end.
        site_tests: Each site's own test data, to measure whether joining helped it.
        site_devs: Each site's own dev data, which decides whether its fine-tuned model is kept.
        vectors: A file of public word vectors, or a list of them to compare. The tables of a list
            within that list go side by side.
        encoder: A frozen transformer, or a list of them, in which None is no encoder.
        alone: Also train on each site's data alone, and score that on the same held-out data.
        measure: Also train each row with planted names, and measure what another site finds.
        may_download: Asked about named vectors that are missing, such as `"glove"`. They are
            downloaded if it returns True. By default, the runs that need them are left out.
        dataset: A name for the data. The ε of all runs under one name is added up.
        epsilon_limit: Refuse any run that would take that total past this limit.
        no_dp: Accept runs with no noise on a data set that has had only private runs.
        out: The comparison's folder. By default, a new one under `runs/`.
        resume: Go on with the comparison in `out`. Settings that are given replace its own.
        workers: The number of processes that train. By default, one for each core.
        device: `cpu`, `cuda` or `cuda:N`.
        keep_features: Keep the encoder's cache for later runs. It is as private as the text.
        progress: Show progress on stderr. Otherwise, warnings go through the `warnings` module.
        **settings: Any setting of a `Plan`, as one value or a list. In a list, None is the default.
    """
    check_switches(
        alone=alone,
        measure=measure,
        no_dp=no_dp,
        resume=resume,
        keep_features=keep_features,
        progress=progress,
    )
    if not (may_download is None or callable(may_download)):
        raise wrong_type("may_download", may_download, "a function that takes the vectors' name")
    check_inputs(plan=plan)
    axes = {name: values_of(name, given) for name, given in settings.items() if given is not None}
    if vectors is not None:
        axes["vectors"] = _places("vectors", vectors)
    if encoder is not None:
        axes["encoder"] = _places("encoder", encoder)
    if isinstance(plan, Plan):
        shared = plan.model_dump(mode="json", include=set(plan.given), exclude_none=True)
        in_file = plan.only_in_file
    elif isinstance(plan, str | os.PathLike | None):
        shared = settings_in(optional_path("plan", plan))
        in_file = frozenset(shared)
    else:
        raise wrong_type("plan", plan, "a Plan, or the path of a plan file")
    asked = GridRequest(
        axes={name: [value] for name, value in shared.items()} | axes,
        data=DataPaths(
            train=train, sites=sites, dev=dev, test=test, site_tests=site_tests, site_devs=site_devs
        ),
        alone=alone,
        measure=measure,
        dataset=dataset,
        from_file=in_file.difference(axes),
    )
    asked.data.check_as_given()
    folder = choose_folder(optional_path("out", out), resume)
    request = request_in(folder, asked, resume)
    if request.alone and request.dataset:
        raise InputError(
            "--alone trains without differential privacy, which would make the total of the "
            "--dataset unbounded. Leave out one of the two."
        )
    if request.measure and request.dataset:
        raise InputError(
            "--measure trains each row once more, which the total of the --dataset would not "
            "show. Leave out one of the two."
        )
    account = Account(request.dataset, epsilon_limit, no_dp)
    compute = ComputeOptions(workers, device, keep_features)
    with display(progress) as shown:
        trials = Trials(request, folder, account, shown)
    # Nobody should wait for a download only to hear of a mistake, so the trials are checked first.
    for name in trials.missing_vectors():
        if may_download and may_download(name):
            _download(name, progress)
    return compare_in(folder, trials, compute, measure_peer, progress)


def _download(name: str, is_shown: bool) -> None:
    """A failure should not cost the runs that need no vectors."""
    try:
        credit = get_data(name, progress=is_shown).credit
    except RunError as error:
        with display(is_shown) as progress:
            progress.warn(f"{name} was not downloaded. {error}")
        return
    with display(is_shown) as progress:
        progress.notice(credit)


def _places(name: str, given: object) -> list[Any]:
    """A file that is here gets its absolute path, so that `resume` finds it from any folder."""
    listed = given if isinstance(given, list | tuple) and given else [given]
    places: list[Any] = []
    for each in listed:
        if each is None:
            places.append(None)
        elif name == "vectors" and isinstance(each, list | tuple):
            files = _places(name, each_file(as_vector_files(each)))
            places.append(files if len(files) > 1 else files[0])
        else:
            path = as_path(name, each)
            places.append(str(path.absolute()) if path.exists() else name_or_path(name, each))
    return places
