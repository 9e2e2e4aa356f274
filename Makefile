# Each target does its own set-up on Debian 12: system packages, the virtual environment and the build.
#
#   make demo     compile a small network, check it against ONNX Runtime and time both
#   make test     the C++ and Python tests
#   make real-files  the tests of published models, which download and export them
#   make gpu-tests   the tests of OpenCL, on the CPU, and of compiling CUDA
#   make lint     formatting, clang-tidy, ruff and mypy
#   make format   rewrite the sources in the project's format
#   make bench    race the peers; ARGS go to `python -m bench`
#   make fuzz     fuzz each file reader for FUZZ_SECONDS, and test the pool under ThreadSanitizer
#   make sanitize the C++ tests under AddressSanitizer and UndefinedBehaviorSanitizer; ARGS go to GoogleTest
#   make build    just build: build/tenfold, and a package that .venv/bin/python imports

PYTHON := .venv/bin/python
FUZZ_SECONDS := 10
CXX_FILES = $(shell find fuzz include src python tests examples -name '*.cpp' -o -name '*.h' -o -name '*.c')

# Lets ccache reuse objects that were built with a precompiled header.
export CCACHE_SLOPPINESS := pch_defines,time_macros

.PHONY: build demo test real-files gpu-tests lint format bench fuzz sanitize packages lint-tools clean

build: build/build.ninja
	ninja -C build

demo: build
	$(PYTHON) examples/demo.py

test: build
	build/tenfold_tests --gtest_brief=1 --gtest_filter='-*OpenCL*'
	$(PYTHON) -m pytest -m 'not real_files and not gpu'

real-files: build .venv/real-files.txt
	$(PYTHON) -m pytest -m real_files

gpu-tests: build .venv/real-files.txt
	@scripts/install_packages.sh mesa-opencl-icd ocl-icd-libopencl1 oclgrind pocl-opencl-icd
	build/tenfold_tests --gtest_brief=1 --gtest_filter='*OpenCL*'
	$(PYTHON) -m pytest -m gpu

lint: build lint-tools
	clang-format-22 --dry-run --Werror $(CXX_FILES)
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	run-clang-tidy-22 -p build -quiet -hide-progress '^$(CURDIR)/(src|python|tests)/'

format: lint-tools
	clang-format-22 -i $(CXX_FILES)
	$(PYTHON) -m ruff format

bench: build .venv/bench.txt
	$(PYTHON) -m bench $(ARGS)

fuzz: build build/sanitized/build.ninja
	ninja -C build/sanitized pool_tests fuzz_readers
	build/sanitized/pool_tests --gtest_brief=1 --gtest_filter=-*Fork  # ThreadSanitizer allows no threads after a fork.
	$(PYTHON) fuzz/seeds.py build/corpus
	$(PYTHON) fuzz/mutants.py build/corpus/onnx build/corpus/onnx 500
	for kind in onnx json npy; do \
	  build/sanitized/fuzz_readers build/corpus/$$kind -max_total_time=$(FUZZ_SECONDS) -timeout=60 -verbosity=0 \
	    -artifact_prefix=build/ || exit 1; \
	done

sanitize: build/sanitized/build.ninja
	ninja -C build/sanitized all_tests
	OCL_ICD_VENDORS=pocl.icd build/sanitized/all_tests --gtest_brief=1 $(ARGS)  # Mesa's driver leaks as it loads.

build/sanitized/build.ninja: | packages
	@scripts/install_packages.sh libclang-rt-22-dev
	cmake -S fuzz -B build/sanitized -G Ninja -DCMAKE_CXX_COMPILER=clang++-22

clean:
	rm -rf build

packages:
	@scripts/install_packages.sh $$(grep -v '^#' apt-packages.txt)

lint-tools: .venv/lint.txt
	@scripts/install_packages.sh clang-format-22 clang-tidy-22

$(PYTHON): | packages
	/usr/bin/python3 -m venv .venv

# Installs an extra of pyproject.toml, and keeps the list as the record of that.
.venv/%.txt: pyproject.toml | $(PYTHON)
	$(PYTHON) scripts/requirements.py $* > $@.new
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --requirement $@.new
	mv $@.new $@

build/build.ninja: .venv/test.txt | packages
	cmake -S . -B build -G Ninja -DTENFOLD_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/$(PYTHON) \
	  -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
	  $(foreach kind,EXE SHARED MODULE,-DCMAKE_$(kind)_LINKER_FLAGS=-fuse-ld=lld)
	echo $(CURDIR)/build/python > $$($(PYTHON) -c 'import site; print(site.getsitepackages()[0])')/tenfold-build.pth
	touch $@
