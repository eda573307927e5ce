"""Small, quick runs."""

from unittest import mock

from toy_corpus import generate_toy_corpus

from secfedner import Plan, run
from secfedner._progress import Progress
from secfedner.data.document import sentences_of
from secfedner.models.tagset import Tagset
from secfedner.plan.resolved import ResolvedPlan
from secfedner.runs.folder import RunFolder
from secfedner.runs.state import SharedState
from secfedner.secagg import Identity, Replay
from secfedner.train.assets import AssetPaths
from secfedner.train.job import new_job, preview
from secfedner.train.request import RunRequest
from secfedner.train.site import FederatedSite, SiteSetup

DEMO = generate_toy_corpus(4)
SITES = [site[: 9 + 4 * index] for index, site in enumerate(DEMO.sites)]
LABELS = ("DATE", "LOC", "ORG", "PER")
SMALL = {"hidden": 12, "char_filters": 8, "table_rows": 512, "table_dimension": 4}
# SITES have too few subjects for the usual floor.
SMALL["min_subjects"] = 1
# A private or a deployed plan must name it, and a few notes would not show it.
SMALL["locale"] = "en_US"


def small_plan(**settings):
    return Plan(**(SMALL | {"rounds": 4, "local_epochs": 0.5} | settings))


def private_plan(**settings):
    return Plan(**(SMALL | {"model": "bilstm", "rounds": 4, "epsilon": 4.0} | settings))


def resolved(plan, identities=None):
    """The plan as it stands, noise and all, with made-up sites and labels where it has none."""
    identities = identities or {f"s{number:04}": Identity() for number in range(plan.clients)}
    roster = {name: identity.public_key.hex() for name, identity in identities.items()}
    usual = {"labels": LABELS, "locale": "en_US"}
    return ResolvedPlan.of(plan.completed(usual), roster=roster).checked()


def in_english(plan):
    return plan.replace(locale=plan.locale or "en_US")


def job_for(plan, data, **assets):
    return new_job(
        RunRequest(in_english(plan), data, AssetPaths.named(**{"vectors": None} | assets)),
        Progress(),
    )[0]


def corpus_for(plan, data):
    return preview(in_english(plan), data, {})[1]


def site_of(plan, name, identity, sentences, memory=None, state=None, sizes=(), steps=0):
    state = state or SharedState()
    setup = SiteSetup(plan, name, identity.export(), memory, (sentences, sizes), state, steps)
    return FederatedSite(setup, None)


def fixed_vocabulary_key():
    """Scores vary a little with the key, which no seed controls. For runs with one worker."""
    return mock.patch.object(Replay, "shared_key", lambda *_: bytes(range(32)))


def killed_at_its_end(plan, **options):
    """The folder of a run that has its model and still its keys, and has not written its result."""
    with mock.patch.object(RunFolder, "erase_keys_and_state"):
        result = run(plan, **options)
    (result.folder / "result.json").unlink()
    return result


def write_conll(path, documents):
    tagset, lines = Tagset(["DATE", "LOC", "ORG", "PER"], "BI"), []
    for document in documents:
        lines.append("-DOCSTART- O\n")
        for sentence in sentences_of([document]):
            tags = [tagset.names[tag] for tag in tagset.encode([sentence])]
            lines += [*map(" ".join, zip(sentence.words, tags, strict=True)), ""]
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def write_vectors(path):
    words = ["the", "patient", "in", "on", "at", "clinic", "may", "not-in-any-note"]
    path.write_text(
        "".join(f"{w} {i % 3 - 1} {i / 4 - 1} {(-1) ** i}\n" for i, w in enumerate(words))
    )
    return path
