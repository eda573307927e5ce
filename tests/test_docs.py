"""The docs name only what exists, leave out no setting or check, and can be read and searched."""

import json
import re
import shlex
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest
import yaml

from secfedner import Plan
from secfedner.cli.main import build_parsers
from secfedner.plan.forecast import MEASURED

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))}
PARSERS = build_parsers()[2]


def source(folder):
    return "".join(path.read_text("utf-8") for path in (ROOT / folder).rglob("*.py"))


def test_every_test_that_the_docs_name_exists():
    named = set(re.findall(r"`(test_\w+)`", "".join(PAGES.values())))
    assert named and named - set(re.findall(r"def (test_\w+)", source("tests"))) == set()


def test_the_manual_is_under_fifty_thousand_words():
    assert sum(len(text.split()) for text in PAGES.values()) < 50_000


def shown_commands():
    """The words of each `secfedner` command in a block of shell."""
    for text in PAGES.values():
        for block in re.findall(r"```(?:sh|console)\n(.*?)```", text, re.DOTALL):
            lines = block.replace("\\\n", " ")
            for line in re.findall(r"(?:^ *|\$ |\| )secfedner ([a-z].*)", lines, re.MULTILINE):
                yield shlex.split(line.removesuffix("&"), comments=True)


def test_every_command_that_the_docs_show_is_accepted():
    commands = list(shown_commands())
    assert len(commands) > 40
    for words in commands:
        (names,) = [names for names in PARSERS if tuple(words[: len(names)]) == names]
        PARSERS[names].parse_intermixed_args(words[len(names) :])


def test_every_flag_that_the_docs_name_exists():
    known = {"--version", "--files"}  # the second is Spark's
    for parser in PARSERS.values():
        known.update(re.findall(r"--[a-z-]+", parser.format_help()))
    known.update(re.findall(r'"(--[a-z-]+)"', source("benchmarks")))
    prose = "".join(text for path, text in PAGES.items() if path.name != "CHANGELOG.md")
    assert set(re.findall(r"`(--[a-z-]+)", prose)) - known == set()


def test_every_message_that_the_docs_quote_is_in_the_source():
    joined = re.sub(r'"\s+f?"', "", source("secfedner"))
    quotes = re.findall(r"^> (.+)", PAGES[ROOT / "docs/how-to/troubleshoot.md"], re.MULTILINE)
    parts = [part.strip() for quote in quotes for part in quote.split("…")]
    assert len(quotes) > 10 and [part for part in parts if part not in joined] == []


def test_every_source_file_that_the_docs_name_exists():
    named = set(re.findall(r"`([\w/]+/\w+\.py)`", "".join(PAGES.values())))
    folders = (ROOT, ROOT / "secfedner")
    missing = [name for name in named if not any((folder / name).exists() for folder in folders)]
    assert len(named) > 20 and missing == []


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_the_search_finds_a_flag_and_the_words_of_the_law():
    plugins = yaml.safe_load((ROOT / "mkdocs.yml").read_text("utf-8"))["plugins"]
    config = {"lang": ["en"], "pipeline": [], "fields": {"title": {}, "text": {}}}
    names = ("docs/privacy.md", "docs/how-to/brief-a-dpo.md", "docs/spark.md")
    pages = [{"location": name, "title": "", "text": PAGES[ROOT / name]} for name in names]
    workers = Path(str(files("material"))) / "templates/assets/javascripts/workers"
    given = {
        "worker": next(workers.glob("search.*.js")).read_text("utf-8"),
        "page": (ROOT / "docs/search.js").read_text("utf-8"),
        "index": {"config": config | plugins[0]["search"], "docs": pages},
        "queries": ["--epsilon", "GDPR", "anonymise"],
    }
    command = ["node", ROOT / "tests/search_manual.js"]
    found = json.loads(subprocess.check_output(command, input=json.dumps(given), text=True))
    assert found["--epsilon"][0] == "docs/privacy.md"
    assert found["GDPR"] == found["anonymise"] == ["docs/how-to/brief-a-dpo.md"]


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
    rows = table.partition("## Leakage")[0].replace("*", "").splitlines()
    for run in MEASURED:
        assert any(f"| {run.units:,} " in row and f"| {run.f1} |" in row for row in rows), run


def test_every_setting_is_explained():
    page = PAGES[ROOT / "docs/settings.md"]
    assert [name for name in Plan.model_fields if f"`{name}`" not in page] == []
