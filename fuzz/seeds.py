"""Writes the fuzzer's first inputs: python fuzz/seeds.py FOLDER makes FOLDER/onnx, json and npy."""

import sys
from pathlib import Path

import numpy as np
import onnx

import tenfold

corpus = Path(sys.argv[1])
for kind in ["onnx", "json", "npy"]:
    (corpus / kind).mkdir(parents=True, exist_ok=True)

for case in sorted((Path(__file__).parents[1] / "tests/cases").glob("*.onnxtxt")):
    model = onnx.parser.parse_model(case.read_text(encoding="utf-8")).SerializeToString()
    (corpus / "onnx" / f"{case.stem}.onnx").write_bytes(model)
    try:
        graph = tenfold.Graph.from_onnx(model)
    except tenfold.Unsupported:
        continue
    (corpus / "json" / case.stem).write_text(graph.to_json(), encoding="utf-8")
    (corpus / "json" / f"{case.stem}-expanded").write_text(graph.expand("host").to_json(), encoding="utf-8")

for major, array in enumerate([np.array(True), np.ones((2, 3), ">f4", order="F"), np.zeros((0, 2), "i8")], 1):
    with open(corpus / "npy" / str(major), "wb") as file:
        np.lib.format.write_array(file, array, (major, 0))
