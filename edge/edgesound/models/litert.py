"""Runs one static TFLite graph on LiteRT."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import EllipsisType

import numpy as np
from numpy.typing import ArrayLike

from edgesound.common.errors import ModelError

ArrayKey = EllipsisType | int | slice | tuple[int | slice, ...]


@contextmanager
def suppress_stderr() -> Iterator[None]:
    """Redirect file descriptor 2: LiteRT and TensorFlow have no option to disable their banners."""
    stderr_descriptor = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as null_file:
            os.dup2(null_file.fileno(), 2)
            yield
    finally:
        os.dup2(stderr_descriptor, 2)
        os.close(stderr_descriptor)


with suppress_stderr():  # On Python 3.10, the import prints an end-of-life warning.
    import ai_edge_litert
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

LITERT_DIRECTORY = Path(ai_edge_litert.__file__).parent


class TfliteGraph:
    """An interpreter that never binds a view of its tensor memory to a variable.

    `Interpreter.invoke` raises while any view exists, and a profiler such as Dask's retains
    frames with their variables. So each view is a temporary inside one expression.
    """

    def __init__(self, source: Path | bytes, threads: int = 1, *, use_xnnpack: bool = True) -> None:
        """XNNPACK packs a copy of the weights; disable it for a large graph that rarely runs."""
        resolver_type = (
            OpResolverType.AUTO if use_xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        )
        model_argument = (
            {"model_path": str(source)} if isinstance(source, Path) else {"model_content": source}
        )
        try:
            with suppress_stderr():
                interpreter = Interpreter(
                    **model_argument,
                    num_threads=threads,
                    experimental_op_resolver_type=resolver_type,
                )
                interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            name = source if isinstance(source, Path) else "a converted graph"
            raise ModelError(
                f"LiteRT cannot load {name}: {str(error).strip()} Try upgrading ai-edge-litert."
            ) from error
        inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
        self.input_shapes = [tuple(details["shape"].tolist()) for details in inputs]
        self.output_shapes = [tuple(details["shape"].tolist()) for details in outputs]
        self._input_views = [interpreter.tensor(details["index"]) for details in inputs]
        self._output_views = [interpreter.tensor(details["index"]) for details in outputs]
        self._interpreter = interpreter
        self._first_input_index = inputs[0]["index"]
        self.invoke = interpreter.invoke

    def set_batch_size(self, batch_size: int) -> None:
        """Resize the first axis of the first input. `output_shapes` keeps its initial values."""
        if batch_size != self.input_shapes[0][0]:
            shape = batch_size, *self.input_shapes[0][1:]
            self.input_shapes[0] = 0, *shape[1:]  # After an exception, the next call resizes again.
            self._interpreter.resize_tensor_input(self._first_input_index, shape)
            self._interpreter.allocate_tensors()
            self.input_shapes[0] = shape

    def set_input(self, index: int, values: ArrayLike, key: ArrayKey = ...) -> None:
        """Copy `values` to the part `key` of input `index`, with broadcasting."""
        self._input_views[index]()[key] = values

    def compute_input(self, index: int, ufunc: np.ufunc, *operands: ArrayLike) -> None:
        """Write `ufunc(*operands)` directly to input `index`, without a temporary array."""
        ufunc(*operands, out=self._input_views[index]())

    def transfer_output(
        self, output_index: int, target: "TfliteGraph", input_index: int, key: ArrayKey = ...
    ) -> None:
        """Copy output `output_index` to the part `key` of input `input_index` of `target`."""
        target._input_views[input_index]()[key] = self._output_views[output_index]()

    def get_input(self, index: int, key: ArrayKey = ...) -> np.ndarray:
        """Return a copy of the part `key` of input `index`."""
        return self._input_views[index]()[key].copy()

    def get_output(self, index: int = 0) -> np.ndarray:
        """Return a copy of output `index`."""
        return self._output_views[index]().copy()

    def run(self, values: ArrayLike) -> np.ndarray:
        """Set the first input to `values`, invoke the graph, and return the first output."""
        self.set_input(0, values)
        self.invoke()
        return self.get_output()
