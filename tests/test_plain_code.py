"""The rules of plain code that a linter does not check."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "secfedner"
TREES = {path: ast.parse(path.read_text("utf-8")) for path in sorted(SOURCE.rglob("*.py"))}
TRUTHS = ("is_", "has_", "uses_", "takes_", "keeps_", "needs_", "can_", "may_")


def is_text_or_list(node):
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
    return is_text or isinstance(node, ast.JoinedStr | ast.List | ast.Tuple | ast.ListComp)


def is_truth(node):
    if isinstance(node, ast.Call):
        return getattr(node.func, "id", "") in ("bool", "isinstance", "any", "all")
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    name = getattr(node, "id", None) or getattr(node, "attr", "")
    return isinstance(node, ast.Compare | ast.BoolOp) or name.lstrip("_").startswith(TRUTHS)


def multiplies_by_a_truth(node):
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)):
        return False
    sides = node.left, node.right
    return any(map(is_text_or_list, sides)) and any(map(is_truth, sides))


def lacks_a_docstring(node):
    return isinstance(node, ast.ClassDef) and not ast.get_docstring(node)


@pytest.mark.parametrize(
    ("breaks", "example"),
    [(multiplies_by_a_truth, "['x'] * plan.uses_vectors"), (lacks_a_docstring, "class A: pass")],
)
def test_the_source_keeps_the_rule(breaks, example):
    assert any(map(breaks, ast.walk(ast.parse(example))))
    places = [
        f"{path.relative_to(SOURCE)}:{node.lineno}"
        for path, tree in TREES.items()
        for node in ast.walk(tree)
        if breaks(node)
    ]
    assert places == []
