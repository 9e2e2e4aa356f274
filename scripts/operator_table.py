"""Rewrites the table at the end of docs/onnx.md by asking Tenfold about each version of each operator."""

import textwrap
from collections import defaultdict
from pathlib import Path

import onnx
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import tenfold

PAGE = Path(__file__).parents[1] / "docs/onnx.md"
MARK = "<!-- The rest is written by scripts/operator_table.py. -->\n"
OPSETS = range(7, 30)


def is_supported(operator: str, opset: int, domain: str = "") -> bool:
    """A node without inputs is refused either way, but only an unknown operator is refused as such."""
    node = helper.make_node(operator, [], ["y"], domain=domain)
    graph = helper.make_graph([node], "g", [], [onnx.ValueInfoProto(name="y")])
    try:
        tenfold.Graph.from_onnx(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]))
    except tenfold.Error as error:
        return "operators that are not supported" not in str(error)
    return True


def contrib_operators() -> str:
    """Of ONNX Runtime's hundreds, only those that are supported."""
    names = {schema.name for schema in get_all_operator_schema() if schema.domain == "com.microsoft"}
    have = sorted(name for name in names if is_supported(name, OPSETS[-1], "com.microsoft"))
    return textwrap.fill(f"Of [`com.microsoft`](contrib.md), version 1: {', '.join(have)}.", 120)


def current_page() -> str:
    versions = defaultdict(set)
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain and schema.since_version <= OPSETS[-1]:
            versions[schema.name].add(max(schema.since_version, OPSETS[0]))

    rows = ["| operator | versions | refused |", "|---|---|---|"]
    for operator, opsets in sorted(versions.items()):
        have = {opset for opset in opsets if is_supported(operator, opset)}
        cells = (", ".join(map(str, sorted(part))) for part in (have, opsets - have))
        rows.append(f"| {operator} | {' | '.join(cells)} |")
    rows += ["", contrib_operators()]
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "\n" + "\n".join(rows) + "\n"


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
