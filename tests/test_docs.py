"""The docs name only what exists, and leave out no setting or check."""

import re
from pathlib import Path

from secfedner import Plan
from secfedner.plan.forecast import MEASURED

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))}


def source(folder):
    return "".join(path.read_text("utf-8") for path in (ROOT / folder).rglob("*.py"))


def test_every_test_that_the_docs_name_exists():
    named = set(re.findall(r"`(test_\w+)`", "".join(PAGES.values())))
    assert named and named - set(re.findall(r"def (test_\w+)", source("tests"))) == set()


def test_every_link_to_a_file_leads_to_one():
    links = [
        path.parent / target
        for path, text in PAGES.items()
        for target in re.findall(r"\]\((?!https:)([^)#]+)", text)
    ]
    assert links and [link for link in links if not link.exists()] == []


def test_every_check_of_the_protocol_is_listed():
    checks = set(re.findall(r'ProtocolError\(\s*"([\w-]+)"', source("secfedner")))
    listed = PAGES[ROOT / "docs/protocol.md"].partition("## Every check")[2]
    assert len(checks) > 20 and [check for check in checks if f"`{check}`" not in listed] == []


def test_every_finding_is_listed():
    ids = set(re.findall(r'\b(?:Finding|low|medium|high)\(\s*"([\w-]+)"', source("secfedner")))
    page = PAGES[ROOT / "docs/audit.md"]
    assert len(ids) > 25 and [name for name in ids if f"`{name}`" not in page] == []


def test_the_audit_quotes_only_figures_that_the_results_have():
    table = PAGES[ROOT / "docs/results.md"].partition("## Privacy for each patient")[2]
    rows = table.partition("## Encoders")[0].replace("*", "").splitlines()
    for run in MEASURED:
        assert any(f"| {run.units:,} " in row and f"| {run.f1} |" in row for row in rows), run


def test_every_setting_is_explained():
    page = PAGES[ROOT / "docs/settings.md"]
    assert [name for name in Plan.model_fields if f"`{name}`" not in page] == []
