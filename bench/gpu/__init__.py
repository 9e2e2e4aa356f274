"""A kit that checks and times Tenfold on a machine with a GPU, and neither LLVM nor a network.

pack     makes the kit, on any machine: `python -m bench.gpu.pack --help`
run      the kit's one command
build    builds the runtime there, with a C++ compiler alone
cases    what is checked and timed, in plain PyTorch
timing   how calls are timed
models   races the benchmark's fifteen models, where the compiler is installed too
"""
