"""MkDocs hooks: lay the manual out like the repository, and generate its two reference pages."""

import argparse
import importlib
import re
from collections.abc import Iterator
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from pymdownx.slugs import slugify

from secfedner.cli.main import build_parsers

ROOT = Path(__file__).parents[1]
PUBLISHED = (
    *("*.md", "LICENSE", "Containerfile", "examples/**/*.*", "spec/*"),
    *("docs/**/*.md", "docs/**/*.png", "docs/search.js"),
)
MODULES = {
    "secfedner": "The library",
    "secfedner.deploy.site": "A deployed site",
    "secfedner.deploy.coordinator": "A deployed coordinator",
    "secfedner.presidio": "Presidio",
    "secfedner.spark": "Spark",
    "secfedner.secagg": "Secure aggregation",
    "secfedner.vocab": "The vocabulary",
}
# Their other members serve the package itself, and are no promise to users.
SHOWN_MEMBERS = {"Plan": "load, replace, given", "Profile": "load, from_dict"}


def on_config(config: MkDocsConfig) -> None:
    # The same anchors as on GitHub, where the pages are also read.
    config.mdx_configs["toc"]["slugify"] = slugify(case="lower")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """With the repository's own layout, a link to SECURITY.md or an example works in both."""
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = sorted({path for pattern in PUBLISHED for path in ROOT.glob(pattern)})
    own = [
        File(str(path.relative_to(ROOT)), str(ROOT), config.site_dir, config.use_directory_urls)
        for path in paths
        if "__pycache__" not in path.parts
    ]
    generated = [
        File.generated(config, f"docs/reference/{name}.md", content="\n\n".join(parts))
        for name, parts in (("cli", cli_reference()), ("python", python_reference()))
    ]
    return Files([*theme, *own, *generated])


def cli_reference() -> Iterator[str]:
    yield "# Command line"
    yield "Every command and flag, as `secfedner COMMAND --help` describes them."
    for words, parser in build_parsers()[2].items():
        yield f"## secfedner {' '.join(words)}"
        yield _text(parser.description or "")
        positionals = [each for each in parser._actions if not each.option_strings]
        yield f"```text\n{' '.join([parser.prog, *map(_usage, positionals)])} [options]\n```"
        yield _text(parser.epilog or "")
        for group in parser._action_groups:
            shown = [
                f"- `{_usage(action)}`: {_text(action.help or '')}"
                for action in group._group_actions
                if action.help != argparse.SUPPRESS and action.dest != "help"
            ]
            if shown:
                yield f"**{group.title.capitalize()}**"
                yield "\n".join(shown)


def _usage(action: argparse.Action) -> str:
    formatter = argparse.HelpFormatter("")
    if action.option_strings:
        return formatter._format_action_invocation(action)
    return formatter._format_args(action, action.dest)


def _text(help: str) -> str:
    """Help is plain text, but for its backticks."""
    parts = help.replace("%%", "%").split("`")
    parts[::2] = [re.sub(r"[*_\[\]]", r"\\\g<0>", p).replace("<", "&lt;") for p in parts[::2]]
    parts[::2] = [re.sub(r"(?<![\w-])--[a-z][a-z-]*", r"`\g<0>`", part) for part in parts[::2]]
    return "`".join(parts)


def python_reference() -> Iterator[str]:
    yield "# Python interface"
    yield "Every public name, from its docstring. [Using Python](../python.md) has examples."
    for module, title in MODULES.items():
        yield f"## {title}"
        for name in importlib.import_module(module).__all__:
            if name in SHOWN_MEMBERS:
                members = SHOWN_MEMBERS[name]
                options = f"{{members: [{members}], inherited_members: [{members}]}}"
                yield f"::: {module}.{name}\n    options: {options}"
            else:
                yield f"::: {module}.{name}"
