"""Train one named-entity tagger across organisations that may not share text.

The names in `__all__`, here and in `secagg`, `vocab`, `presidio` and `spark`, are the public
interface. They are loaded on first use, so that `secfedner.secagg` and `--help` need no torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from secfedner._environment import VERSION, require_posix
from secfedner.errors import InputError, ProtocolError, RunError, SecfednerError

if TYPE_CHECKING:
    from secfedner.annotating.agree import Agreement, measure_agreement
    from secfedner.annotating.curve import LearningCurve, learning_curve
    from secfedner.annotating.sample import Sample, sample_data
    from secfedner.annotating.split import Split, split_data
    from secfedner.auditing.audit import audit
    from secfedner.auditing.datasets import LedgerSummary, loosen_ledger, show_ledger
    from secfedner.auditing.outcome import Audit
    from secfedner.comparing import compare
    from secfedner.data.checks import DataCheck
    from secfedner.data.document import Document, Entity
    from secfedner.data.reading import read
    from secfedner.datasets import Conversion, Download, check_data, convert_data, get_data
    from secfedner.evaluation.evaluation import Evaluation, evaluate
    from secfedner.models.scoring import Scores
    from secfedner.plan.plan import Plan
    from secfedner.plan.rules import Finding
    from secfedner.redact.profile import Profile
    from secfedner.redact.spans import RedactedText, Replacement
    from secfedner.release import RedactedFiles, redact_files
    from secfedner.report.statements.verdict import Verdict
    from secfedner.runs.result import Result
    from secfedner.starters import make_starter
    from secfedner.tagger import Redactor, Tagger
    from secfedner.train.compare import Comparison
    from secfedner.train.run import distil, run

__version__ = VERSION
__all__ = [
    "Agreement",
    "Audit",
    "Comparison",
    "Conversion",
    "DataCheck",
    "Document",
    "Download",
    "Entity",
    "Evaluation",
    "Finding",
    "InputError",
    "LearningCurve",
    "LedgerSummary",
    "Plan",
    "Profile",
    "ProtocolError",
    "RedactedFiles",
    "RedactedText",
    "Redactor",
    "Replacement",
    "Result",
    "RunError",
    "Sample",
    "Scores",
    "SecfednerError",
    "Split",
    "Tagger",
    "Verdict",
    "audit",
    "check_data",
    "compare",
    "convert_data",
    "distil",
    "evaluate",
    "get_data",
    "learning_curve",
    "loosen_ledger",
    "make_starter",
    "measure_agreement",
    "read",
    "redact_files",
    "run",
    "sample_data",
    "show_ledger",
    "split_data",
]

_HOMES = {
    "annotating.agree": ["Agreement", "measure_agreement"],
    "annotating.curve": ["LearningCurve", "learning_curve"],
    "annotating.sample": ["Sample", "sample_data"],
    "annotating.split": ["Split", "split_data"],
    "auditing.audit": ["audit"],
    "auditing.datasets": ["LedgerSummary", "loosen_ledger", "show_ledger"],
    "auditing.outcome": ["Audit"],
    "comparing": ["compare"],
    "data.checks": ["DataCheck"],
    "data.document": ["Document", "Entity"],
    "data.reading": ["read"],
    "datasets": ["Conversion", "Download", "check_data", "convert_data", "get_data"],
    "evaluation.evaluation": ["Evaluation", "evaluate"],
    "models.scoring": ["Scores"],
    "plan.plan": ["Plan"],
    "plan.rules": ["Finding"],
    "redact.profile": ["Profile"],
    "redact.spans": ["RedactedText", "Replacement"],
    "release": ["RedactedFiles", "redact_files"],
    "report.statements.verdict": ["Verdict"],
    "runs.result": ["Result"],
    "starters": ["make_starter"],
    "tagger": ["Redactor", "Tagger"],
    "train.compare": ["Comparison"],
    "train.run": ["distil", "run"],
}
# What tagging and redacting need.
_ON_WINDOWS = ("data.document", "redact.profile", "redact.spans", "release", "tagger")


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            if home not in _ON_WINDOWS:
                require_posix()
            return getattr(importlib.import_module(f"secfedner.{home}"), name)
    raise AttributeError(f"module 'secfedner' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
