"""Races Tenfold against other inference engines: `python -m bench --help`.

workloads      what is raced, its inputs, and where its files are cached
architectures  each workload as a PyTorch module
weights        seeded weights under which a wrong answer shows
export         from PyTorch to a checked ONNX file
cache          exporting in a process of its own
engines        each engine at its best documented settings
accuracy       what counts as the same answer
race           the timing method
report         tables and JSON

Only exporting, and the Inductor engine, need PyTorch.
"""
