"""ONNX Runtime's Python interface on Tenfold. Import it in place of `onnxruntime`."""

import enum
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import tenfold
from tenfold import _compiler
from tenfold.compiler import opened
from tenfold.errors import Error, InvalidInput, Unsupported
from tenfold.types import Path, TensorSpec

# Of the interface, not of Tenfold: libraries compare it with ONNX Runtime's releases.
__version__ = "1.32.0"

_CPU = "CPUExecutionProvider"


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    """`intra_op_num_threads` and fixed dimensions apply. The rest tune parts that Tenfold doesn't have."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    # These would write files, so a session refuses them.
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""

    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]


@dataclass(slots=True)
class RunOptions:
    """Setting `terminate`, from any thread, fails the calls that have these options. The rest do nothing."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    terminate: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]


@dataclass(frozen=True)
class NodeArg:
    """An input or output, such as `NodeArg("x", "tensor(float)", ["batch", 3, None])`."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Compiles an ONNX model. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[Any, Any]]] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        *,
        disabled_optimizers: Sequence[str] | None = None,
        enable_fallback: bool = True,
    ) -> None:
        self._options = sess_options or SessionOptions()
        if self._options.enable_profiling:
            raise Unsupported("enable_profiling is not supported; use session.model.profile(feed)")
        if self._options.optimized_model_filepath:
            raise Unsupported("optimized_model_filepath is not supported; use session.model.save(path)")
        self.set_providers(providers)

        source = opened(path_or_bytes)
        described = _compiler.describe_onnx(source)
        # ONNX Runtime ignores the override of a dimension that the model lacks.
        named = {name for _, names in described["inputs"].values() for name in names}
        dims = {name: size for name, size in self._options._dims.items() if name in named}
        threads = max(self._options.intra_op_num_threads, 0)
        self.model = tenfold.compile(source, threads=threads or None, dims=dims)

        self._declared = described.pop("outputs") | described.pop("inputs")
        self._metadata = ModelMetadata(**described)
        self._output_names = [output.name for output in self.model.outputs]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs, or for None all of them."""
        if run_options is not None and run_options.terminate:
            raise Error("the call was stopped")
        results = self.model.run(input_feed, None if run_options is None else lambda: run_options.terminate)
        try:
            return [results[name] for name in output_names or self._output_names]
        except KeyError as error:
            raise InvalidInput(f"no output is named {error}; the outputs are {self._output_names}") from None

    def get_inputs(self) -> list[NodeArg]:
        return [self._describe(spec) for spec in self.model.inputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [self._describe(spec) for spec in self.model.optional_inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [self._describe(spec) for spec in self.model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [_CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_CPU: {}}

    def set_providers(
        self,
        providers: Sequence[str | tuple[str, Mapping[Any, Any]]] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
    ) -> None:
        """Warns of each provider other than the CPU's, as ONNX Runtime does of one that it lacks."""
        for provider in providers or ():
            name = provider if isinstance(provider, str) else provider[0]
            if name != _CPU:
                warnings.warn(f"the provider '{name}' is not available; running on the CPU", stacklevel=2)

    def _describe(self, spec: TensorSpec) -> NodeArg:
        """A dimension has its size if that is fixed, and otherwise the name that the file gives it."""
        form, declared = self._declared[spec.name]
        if len(declared) != len(spec.shape):
            declared = spec.shape
        shape = [
            size if isinstance(size, int) else name for size, name in zip(spec.shape, declared, strict=True)
        ]
        return NodeArg(spec.name, form.format(_type_name(spec.dtype.name)), [] if "seq" in form else shape)


def _type_name(numpy_name: str) -> str:
    renamed = {
        "float32": "float",
        "float64": "double",
        "float4_e2m1fn": "float4e2m1",
        "float6_e2m3fn": "float6e2m3",
        "float6_e3m2fn": "float6e3m2",
        "float8_e8m0fnu": "float8e8m0",
    }
    return renamed.get(numpy_name, numpy_name.replace("_", ""))


def get_available_providers() -> list[str]:
    return [_CPU]


def get_all_providers() -> list[str]:
    return [_CPU]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(level: int) -> None:
    """Tenfold logs nothing."""


def disable_telemetry_events() -> None:
    """Tenfold has no telemetry."""
