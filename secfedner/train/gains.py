"""Does joining help a site? Three models, scored on that site's own held-out notes.

The two that are trained here have no differential privacy, so they are never stored.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from secfedner._progress import Progress
from secfedner.data.alignment import unaided_text
from secfedner.data.document import in_context, sentences_of, text_of, with_owners
from secfedner.data.options import read_options
from secfedner.errors import InputError
from secfedner.models.kinds import spec_for
from secfedner.models.local_model import ModelSpec, Weights
from secfedner.models.scoring import CountTable, Scorer, resampled_f1
from secfedner.models.storage import load_model
from secfedner.plan.fields import LOCAL_TRAINING, ONLY_BILSTM, PRIVACY_SETTINGS
from secfedner.plan.plan import Plan
from secfedner.plan.resolve import complete, resolve_simulation
from secfedner.plan.resolved import ResolvedPlan
from secfedner.plan.stand_ins import parse_stand_ins
from secfedner.runs.digests import is_digest_of, keyed
from secfedner.runs.folder import RunFolder
from secfedner.runs.gains import Estimate, Gain, load_gains, save_gains
from secfedner.runs.state import GlobalModel
from secfedner.train.assets import model_pins, reopen_assets, word_class_pins
from secfedner.train.compute import ComputeOptions
from secfedner.train.corpus import Corpus, digest_of, partition
from secfedner.train.dataset import Dataset, read_own_dataset
from secfedner.train.job import Job
from secfedner.train.request import RunRequest
from secfedner.train.server_optimizer import global_step
from secfedner.train.updates import trainer_for
from secfedner.train.warm_start import public_sentences, warm_change
from secfedner.vocab.encoder.encoder import Encoder

# With fewer subjects or documents than this, their spread says little, so sentences are resampled.
_FEWEST_OWNERS = 10
_PUBLIC = ("vectors_digest", "vectors_dimension", "tokeniser", "seed", "locale")
_SIZES = ("table_rows", *(name for name in ONLY_BILSTM if name != "memory"))
_RECIPE = (*LOCAL_TRAINING, "rounds", "global_step", "global_learning_rate", "global_momentum")


@dataclass(frozen=True)
class Federated:
    """A finished run, whose model each site compares with its own."""

    plan: ResolvedPlan
    spec: ModelSpec
    weights: Weights
    start: Weights | None  # of the model that it started from, which a lone site has too
    compute: ComputeOptions
    progress: Progress

    def gain_of(self, site: Dataset) -> Gain:
        """`site` has one group, `tokenised` for the plan, and a test set."""
        unannotated = self.plan.data.unannotated.get(site.names[0], ())
        spec = replace(self.spec, unannotated=unannotated)
        tuned, is_kept = self._fine_tuned(site, spec, self.weights, "Fine-tuning for")
        if self.start is None:
            alone = self._from_scratch(site)
        else:
            alone = spec, self._fine_tuned(site, spec, self.start, "Training alone:")[0]
        test = with_owners(site.test)
        sentences = sentences_of(map(in_context, test) if spec.reads_documents else test)
        labels = sorted({*spec.labels, *(s.label for each in sentences for s in each.spans)})
        scored = [label for label in labels if label not in unannotated]
        tables = [
            Scorer(own, sentences).table(weights, scored)
            for own, weights in (alone, (spec, self.weights), (spec, tuned))
        ]
        by_itself, joined, tuned_f1 = _f1_samples(tables, [each.owner for each in sentences])
        return Gain(
            site=site.names[0],
            name=site.shown[0],
            entities=int(tables[0].counts()[:, 2].sum()),
            kept_federated=is_kept,
            alone=_estimate(by_itself),
            federated=_estimate(joined),
            fine_tuned=_estimate(tuned_f1),
            federated_over_alone=_estimate(joined - by_itself),
            fine_tuned_over_alone=_estimate(tuned_f1 - by_itself),
            fine_tuned_over_federated=_estimate(tuned_f1 - joined),
        )

    def _fine_tuned(
        self, site: Dataset, spec: ModelSpec, start: Weights, task: str
    ) -> tuple[Weights, bool]:
        """As `run --from` does it. Also whether that kept the start."""
        plan, corpus = self._alone(site, model_pins(spec) | {"initial_model": "0" * 64})
        weights = self._trained(plan, spec, corpus, start, f"{task} {site.shown[0]}")
        if corpus.dev:
            before, after = map(Scorer(spec, corpus.dev).table, (start, weights))
            if after.scores().f1 <= before.scores().f1:
                return start, True
        return weights, False

    def _from_scratch(self, site: Dataset) -> tuple[ModelSpec, Weights]:
        plan, corpus = self._alone(site, _settings_for_one(self.plan) | self._warm_start(site))
        key = secrets.token_bytes()
        spec = spec_for(plan, self.spec.vectors, key, None, self.spec.encoder)
        start = spec.model.initial_weights(plan.seed, plan.network.initial_input_scale)
        # A lone site has the starter too, so what that teaches is no gain from joining.
        if public := public_sentences(plan, ()):
            if spec.encoder:
                compute = self.compute
                spec.encoder.prepare(
                    [text_of(public)], compute.threads, compute.device, self.progress
                )
            start += warm_change(plan, spec, start, public)
        return spec, self._trained(plan, spec, corpus, start, f"Training alone: {site.shown[0]}")

    def _warm_start(self, site: Dataset) -> dict[str, Any]:
        """The federation's, for this site's labels. With noise, a lone site has its default."""
        plan, labels = self.plan, site.labels()
        if plan.epsilon:
            return {"warm_start": 0} if plan.warm_start == 0 else {}
        own = {kind: label for kind, label in (plan.warm_labels or {}).items() if label in labels}
        if not (plan.warm_start and own):
            return {"warm_start": 0}
        return {"warm_start": plan.warm_start, "warm_labels": own}

    def _alone(self, site: Dataset, own: dict[str, Any]) -> tuple[ResolvedPlan, Corpus]:
        """The plan of a run at this one site, with the federation's public inputs."""
        given = self.plan.model_dump(exclude_none=True)
        public = {n: v for n, v in given.items() if n in _PUBLIC or n.startswith("encoder_")}
        # The plan's `stand_ins` may name a label that this site lacks, or one that is mapped to O.
        public |= {"variation": self.plan.data.variation, "stand_ins": self._stand_ins(site)}
        draft = Plan.draft(**public | own)
        summary = replace(site.summary(draft, {}), is_generated=site.synthetic)
        pins = word_class_pins(complete(draft, summary, {}))
        plan, _ = resolve_simulation(draft, summary, pins)
        return plan, partition(site, plan.data)

    def _stand_ins(self, site: Dataset) -> str:
        mode, chosen = parse_stand_ins(self.plan.stand_ins)
        return ",".join([mode, *(f"{n}={chosen[n]}" for n in site.labels() if n in chosen)])

    def _trained(
        self, plan: ResolvedPlan, spec: ModelSpec, corpus: Corpus, start: Weights, task: str
    ) -> Weights:
        seed, holding = (plan.seed, 0), corpus.holdings[0]
        if spec.encoder:
            read = holding.as_read(plan.data, seed)
            texts = text_of(read), unaided_text(corpus.dev), unaided_text(corpus.test)
            spec.encoder.prepare(texts, self.compute.threads, self.compute.device, self.progress)
        trainer = trainer_for(plan, spec, seed, holding, self.compute.device)
        model = GlobalModel.initial(start.copy())
        for round in range(1, plan.rounds + 1):
            global_step(model, trainer.delta(model.weights, round), plan.optimizer, spec.model.head)
            self.progress.advance(task, round, plan.rounds)
        return model.weights


def gains_in_simulation(
    job: Job, folder: RunFolder, compute: ComputeOptions, progress: Progress
) -> list[Gain]:
    """They are stored, and measured again only if the sites' held-out data has changed."""
    sites, plan = job.corpus.by_site, job.plan
    # On the demo's notes, a Bi-LSTM for each site is slow, and a warm start has seen their like.
    if job.corpus.synthetic and (plan.model != "linear" or plan.warm_start or plan.epsilon):
        sites = ()
    gains, scored_on = load_gains(folder.gains_path)
    digest = digest_of([sentences_of(each) for site in sites for each in (site.dev, site.test)])
    if sites and not is_digest_of(scored_on, digest):
        spec, weights = load_model(folder.model_path, None, job.encoder, progress)
        federated = Federated(job.plan, spec, weights, folder.initial_weights(), compute, progress)
        gains = list(map(federated.gain_of, sites))
        save_gains(folder.gains_path, gains, keyed(digest))
    return gains


def gain_in_deployment(
    folder: RunFolder, name: str, given: RunRequest, compute: ComputeOptions, progress: Progress
) -> tuple[Gain, ResolvedPlan]:
    """What a finished run gave one deployed site. The plan in `given` has only reading options."""
    plan, stored = ResolvedPlan.load(folder.plan_path), folder.inputs()
    if plan.teacher:
        raise InputError("`site compare` is not for a student. Score it with `secfedner evaluate`.")
    paths = given.data.or_else(stored.sources)
    if paths.test is None:
        raise InputError(
            "There are no held-out notes to score. Give some of this site's own with --test."
        )
    options = read_options(plan, plan.site(name), given.plan)
    site = read_own_dataset(paths, name, options)
    site = site.tokenised(plan.data.tokeniser, bool(plan.data.variation))
    corpus = partition(site, plan.data)
    if stored.digests.differs("training", corpus.digests(plan)["training"]):
        differs = f"The training data differs from what {folder.path} read."
        if not stored.has_other_reading:
            raise InputError(
                f"{differs} Give the same --train and flags for reading as `site join` had."
            )
        progress.warn(f"{differs} This release may read the same files differently.")
    for warning in corpus.warnings:
        progress.warn(warning)
    assets = reopen_assets(plan, given.assets, folder, progress, is_first=False)
    with compute.with_features() as compute:
        encoder = Encoder.of(plan, assets.encoder, compute.features)
        spec, weights = load_model(folder.model_path, given.assets.vectors_file, encoder, progress)
        federated = Federated(plan, spec, weights, folder.initial_weights(), compute, progress)
        return federated.gain_of(site), plan


def _settings_for_one(plan: ResolvedPlan) -> dict[str, Any]:
    """A lone site's defaults, but for what the plan's author chose. It needs no noise or census."""
    kinds = ["vocab", "clients", "labels", "model", "preset", "words", "epsilon", *PRIVACY_SETTINGS]
    kinds += ["stand_ins", "label_map", "sites", "warm_start"]
    stored = plan.model_dump(exclude_none=True)
    public = {n: v for n, v in stored.items() if n in kinds or n.startswith(("vectors", "encoder"))}
    usual = Plan.draft(**public)
    names = _SIZES if plan.epsilon else (*_SIZES, *_RECIPE, "min_documents")
    chosen = {
        name: stored[name] for name in names if stored.get(name) not in (None, getattr(usual, name))
    }
    chosen["vocab"] = "hashed" if plan.vocab == "census" else plan.vocab
    return chosen if plan.epsilon else chosen | {"model": plan.model, "preset": plan.preset}


def _f1_samples(tables: Sequence[CountTable], owners: Sequence[int]) -> np.ndarray:
    """A row for each model: its F1, and then its F1 in each resample.

    All models get the same resamples, which makes their differences much surer.
    """
    groups = np.array(owners if len(set(owners)) >= _FEWEST_OWNERS else range(len(owners)))
    return np.column_stack([[table.scores().f1 for table in tables], resampled_f1(tables, groups)])


def _estimate(samples: np.ndarray) -> Estimate:
    low, high = np.percentile(samples[1:], [2.5, 97.5]).tolist()
    return Estimate(float(samples[0]), low, high)
