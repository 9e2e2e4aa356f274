"""The manual's snippets run and print what it says, and the operator reference is current."""

import inspect
import re
from pathlib import Path

import pytest

from scripts import operator_reference
from tenfold import ops

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["tutorial.md", "language.md", "numpy.md", "pytorch.md"])
def test_snippets(page, capsys):
    """A text block is what the snippet before it prints, with ... for anything."""
    if page == "pytorch.md":
        pytest.importorskip("torch")
    snippets = re.findall(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", (DOCS / page).read_text(), re.S)
    assert snippets
    names = {"__name__": "snippets"}
    for code, shown in snippets:
        exec(compile(code, page, "exec"), names)
        printed = capsys.readouterr().out
        assert re.fullmatch(".*".join(map(re.escape, shown.split("..."))), printed, re.S), printed


def test_the_operator_reference_is_current():
    advice = "run: python scripts/operator_reference.py > docs/operators.md"
    assert (DOCS / "operators.md").read_text() == operator_reference.reference(), advice


def test_the_operator_reference_describes_every_argument():
    listed = []
    for _, introduction, functions in operator_reference.families():
        for function in functions:
            listed.append(function.__name__)
            for name in inspect.signature(function).parameters:
                assert f"`{name}`" in introduction + function.__doc__, (function.__name__, name)
    assert sorted(listed) == sorted(ops.__all__)
