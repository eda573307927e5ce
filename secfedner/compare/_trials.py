"""The runs of a comparison. All of them are checked before any is trained."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from secfedner._data.demo import generate_demo
from secfedner._data.document import Document, Sentence, join_sentences, passages_of
from secfedner._features import glove
from secfedner._features.encoder.encoder import EncoderConfig
from secfedner._features.vectors import open_vectors
from secfedner._privacy.budget import Account, check_account
from secfedner._progress import Progress
from secfedner._report.rows import describe
from secfedner.compare import _grid
from secfedner.compare._grid import Settings
from secfedner.compare._request import Request
from secfedner.errors import InputError
from secfedner.federation._encoding import encoder_for, pin_encoder
from secfedner.federation._inputs import DEMO_SITES, Corpus, digest_of, gather, names_for
from secfedner.federation._sources import AssetPaths, DataPaths
from secfedner.plan import Plan

_FOLDER_NAME_LENGTH = 80
_NEEDS_GLOVE = f"It needs public vectors. Get them with: {glove.GET}"


@dataclass(frozen=True)
class Trial:
    cell: Settings
    shown: Settings
    sources: DataPaths
    site: str | None = None  # that trains alone
    site_digest: str = ""
    alone: list["Trial"] = field(default_factory=list)

    @property
    def plan(self) -> Plan:
        return _grid.plan_of(_grid.used(self.cell))

    @property
    def vectors(self) -> Path | None:
        return _grid.vectors_of(_grid.used(self.cell))

    @property
    def pretrained(self) -> AssetPaths:
        return AssetPaths.named(self.vectors, encoder=self.cell.get("encoder"))

    @property
    def name(self) -> str:
        site = f" {self.site} alone" if self.site else ""
        return f"{describe(self.shown | {'seed': self.plan.seed})}{site}"

    @property
    def key(self) -> str:
        """It follows from all that was asked of the run, and not from the rest of the grid."""
        given = _grid.used(self.cell) | {"seed": self.plan.seed}
        facts = [given, self.sources.synthetic, self.site_digest]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:10]

    def folder_in(self, parent: Path) -> Path:
        readable = re.sub(r"[^a-z0-9.]+", "-", self.name.lower())[:_FOLDER_NAME_LENGTH]
        return next(parent.glob(f"*-{self.key}"), parent / f"{readable}-{self.key}")


def trials_for(
    request: Request, account: Account, progress: Progress
) -> tuple[list[Trial], dict[str, str]]:
    """The runs, and for each row that cannot be run, why not."""
    axes = _grid.with_default_question(request.axes, request.alone)
    sources = _sources(request)
    trials, not_run, refused = [], {}, []
    # Checking an encoder reads all its weights, so cells that share one check it once.
    encoders = {}
    for cell in _grid.cells(axes):
        trial = Trial(cell, _grid.shown(cell, axes), sources)
        try:
            corpus, plan = gather(
                sources, pin_encoder(_grid.plan_of(cell), cell.get("encoder"), progress)
            )
        except InputError as error:
            refused.append((cell, error))
            not_run[describe(trial.shown)] = str(error)
            continue
        if not corpus.test and not corpus.dev:
            raise InputError("--preset paper trains on the dev set, so it needs --test to score.")
        check_account(plan, account)
        if request.alone and plan.clients > 1:
            trial.alone.extend(_alone(trial, corpus, plan, not_run))
        trials.append(trial)
        encoders[cell.get("encoder"), EncoderConfig.of(plan)] = plan
    # Some values only clash with others. One that fits nowhere is a mistake.
    for cell, refusal in refused:
        if not trials or any(all(i not in t.cell.items() for t in trials) for i in cell.items()):
            raise refusal
    waiting = [trial for trial in trials if glove.is_missing(trial.vectors)]
    if len(waiting) == len(trials):
        raise InputError(f"Every run needs public vectors. Give --vectors, or run: {glove.GET}")
    not_run |= {describe(trial.shown): _NEEDS_GLOVE for trial in waiting}
    for (name, _), plan in encoders.items():
        encoder_for(plan, name, None, progress)
    ready = [trial for trial in trials if not glove.is_missing(trial.vectors)]
    for path in {glove.resolve(trial.vectors) for trial in ready}:
        if path:
            open_vectors(path, progress)
    return ready, not_run


def _sources(request: Request) -> DataPaths:
    sources, axes = DataPaths(**request.sources), request.axes
    if not sources.is_demo and not (sources.dev or sources.test):
        raise InputError("A comparison needs held-out data to score. Add --test or --dev.")
    if sources == DataPaths() and (len(axes.get("clients", ())) > 1 or "split" in axes):
        # The demo's text depends on its number of sites, and every row must get the same text.
        demo = generate_demo(DEMO_SITES)
        pooled = [document for site in demo.sites for document in site]
        return DataPaths(pooled, None, demo.dev, demo.test, synthetic=True)
    return sources


def _alone(joined: Trial, corpus: Corpus, plan: Plan, not_run: dict[str, str]) -> Iterator[Trial]:
    """Each site gets the sentences that it had in the federation, and the same held-out set."""
    cell = _grid.settings_alone(joined.cell)
    shown = {name: cell[name] for name in joined.shown if name in cell.keys() - {"clients"}}
    shown |= {name: joined.shown[name] for name in shown.keys() & {"vectors", "encoder"}}
    held_out = _as_cut(corpus.test or corpus.dev, plan)
    dev, test = (None, held_out) if corpus.test else (held_out, None)
    for name, sentences in zip(names_for(plan), corpus.sites, strict=True):
        if not any(sentence.spans for sentence in sentences):
            not_run[f"{describe(joined.shown)} {name} alone".strip()] = "The site has no entities."
            continue
        sources = DataPaths(None, [_as_cut(sentences, plan)], dev, test, corpus.synthetic)
        if plan.preset:
            sources = replace(sources, dev=None, test=held_out)
        yield Trial(cell, shown, sources, name, digest_of([sentences]))


def _as_cut(sentences: list[Sentence], plan: Plan) -> list[Document]:
    groups = passages_of(sentences) if plan.encoder_digest else [tuple(sentences)]
    return [replace(join_sentences(group), _cut_by=plan.tokeniser) for group in groups]
