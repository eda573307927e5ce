"""audit.html, for a reader who has nothing else, and audit.json beside it."""

import json
import shlex
from contextlib import suppress
from datetime import date
from pathlib import Path

from secfedner._files import write_json
from secfedner._outputs import refuse_existing
from secfedner._report.pages import listed_settings, write_template
from secfedner.auditing import _words
from secfedner.auditing._outcome import Audit
from secfedner.errors import InputError
from secfedner.federation._folder import AUDIT_FILES, RunFolder
from secfedner.plan import Plan


def check_place(folder: Path, target: Plan | RunFolder) -> None:
    """An audit that took a second may be replaced. Nothing else may."""
    is_own = isinstance(target, RunFolder) and target.path.resolve() == folder.resolve()
    if RunFolder(folder).has_run and not is_own:
        raise InputError(
            f"{folder} holds a run, which this audit is not about. Audit that with: "
            f"secfedner audit {shlex.quote(str(folder))}"
        )
    page, data = (folder / name for name in AUDIT_FILES)
    with suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads(data.read_bytes())["measured"] is None:
            return
        raise InputError(f"{folder} holds a measured audit. Choose another folder with --out.")
    refuse_existing(page)
    refuse_existing(data)


def _as_asked(plan: Plan) -> Plan:
    """An encoder that was not opened has only stand-ins for its sizes."""
    return plan.model_copy(update={"encoder_dimension": None, "encoder_layers": None})


def save(audit: Audit, plan: Plan, fail_on: str, folder: Path) -> Path:
    page, data = (folder / name for name in AUDIT_FILES)
    write_json(data, audit._json(fail_on))
    write_template(
        page,
        "audit.html",
        title="Privacy audit",
        audit=audit,
        words=_words,
        fail_on=fail_on,
        today=date.today().isoformat(),
        settings=listed_settings([plan if plan.roster else _as_asked(plan)]),
    )
    return page
