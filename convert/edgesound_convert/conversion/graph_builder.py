"""Builds a static TFLite graph, one operator at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

_TENSOR_TYPES = {"float32": 0, "int32": 2, "int8": 9}
# Older runtimes silently misread per-channel hybrid weights; they reject these operator versions.
_HYBRID_DENSE_VERSION = 12
_HYBRID_CONV_VERSION = 5
_RELU = schema.ActivationFunctionType.RELU
_VALID = schema.Padding.VALID


@dataclass(frozen=True)
class Tensor:
    index: int
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Int8Weights:
    values: np.ndarray  # int8, output channel first
    scales: np.ndarray  # float32, one for each output channel

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __getitem__(self, key: np.ndarray | tuple[slice, np.ndarray]) -> "Int8Weights":
        channels = key[0] if isinstance(key, tuple) else key
        return Int8Weights(self.values[key], self.scales[channels])


Weights = np.ndarray | Int8Weights


class _AlignedBuffer(schema.BufferT):  # type: ignore[misc]
    def Pack(self, builder: flatbuffers.Builder) -> int:  # noqa: N802
        if self.data is not None:
            builder.Prep(16, len(self.data))  # Kernels read the weights directly from the buffer.
        return int(super().Pack(builder))


class GraphBuilder:
    def __init__(self) -> None:
        self._model = schema.ModelT(version=3, operatorCodes=[], buffers=[_AlignedBuffer()])
        self._graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self._model.subgraphs = [self._graph]
        self._opcode_indices: dict[tuple[int, int], int] = {}

    def _add_tensor(self, shape: Sequence[int], dtype: str = "float32", **fields: Any) -> Tensor:
        index = len(self._graph.tensors)
        self._graph.tensors.append(
            schema.TensorT(shape=list(shape), type=_TENSOR_TYPES[dtype], name=f"t{index}", **fields)
        )
        return Tensor(index, tuple(shape))

    def add_input(self, *shape: int) -> Tensor:
        tensor = self._add_tensor(shape)
        self._graph.inputs.append(tensor.index)
        return tensor

    def add_constant(self, data: Weights | Sequence[Any]) -> Tensor:
        quantization = None
        if isinstance(data, Int8Weights):
            quantization = schema.QuantizationParametersT(
                scale=data.scales, zeroPoint=np.zeros(len(data.scales), np.int64)
            )
            array = data.values
        else:
            array = np.asarray(data)
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int32)
        self._model.buffers.append(_AlignedBuffer(data=np.frombuffer(array.tobytes(), np.uint8)))
        return self._add_tensor(
            array.shape,
            array.dtype.name,
            buffer=len(self._model.buffers) - 1,
            quantization=quantization,
        )

    def add_operator(
        self,
        name: str,
        inputs: Sequence[Tensor | None],
        shape: Sequence[int],
        options: Any = None,
        version: int = 1,
    ) -> Tensor:
        code = getattr(schema.BuiltinOperator, name)
        if (code, version) not in self._opcode_indices:
            self._opcode_indices[code, version] = len(self._opcode_indices)
            self._model.operatorCodes.append(
                schema.OperatorCodeT(
                    builtinCode=code, deprecatedBuiltinCode=min(code, 127), version=version
                )
            )
        output = self._add_tensor(shape)
        options_name = type(options).__name__[:-1] if options else "NONE"
        self._graph.operators.append(
            schema.OperatorT(
                opcodeIndex=self._opcode_indices[code, version],
                inputs=[tensor.index if tensor else -1 for tensor in inputs],
                outputs=[output.index],
                builtinOptionsType=getattr(schema.BuiltinOptions, options_name),
                builtinOptions=options,
            )
        )
        return output

    def add_dense(
        self, x: Tensor, weights: Weights, bias: np.ndarray | None = None, *, relu: bool = False
    ) -> Tensor:
        """With int8 weights, XNNPACK quantizes each position of `x` separately, at run time."""
        is_hybrid = isinstance(weights, Int8Weights)
        return self.add_operator(
            "FULLY_CONNECTED",
            [x, self.add_constant(weights), None if bias is None else self.add_constant(bias)],
            (*x.shape[:-1], weights.shape[0]),
            schema.FullyConnectedOptionsT(
                fusedActivationFunction=_RELU if relu else 0,
                keepNumDims=True,
                asymmetricQuantizeInputs=is_hybrid,
            ),
            _HYBRID_DENSE_VERSION if is_hybrid else 5,
        )

    def add_conv(
        self,
        x: Tensor,
        weights: Weights,
        bias: np.ndarray,
        *,
        same: bool = False,
        relu: bool = False,
    ) -> Tensor:
        """With int8 weights, all of `x` is quantized with one range, at run time."""
        return self.add_operator(
            "CONV_2D",
            [x, self.add_constant(weights), self.add_constant(bias)],
            (*_compute_output_shape(x.shape, weights.shape[1:3], (1, 1), same), weights.shape[0]),
            schema.Conv2DOptionsT(
                padding=schema.Padding.SAME if same else _VALID,
                strideH=1,
                strideW=1,
                fusedActivationFunction=_RELU if relu else 0,
            ),
            _HYBRID_CONV_VERSION if isinstance(weights, Int8Weights) else 1,
        )

    def add_depthwise(
        self,
        x: Tensor,
        weights: np.ndarray,
        bias: np.ndarray,
        *,
        stride: tuple[int, int],
        dilation: tuple[int, int] = (1, 1),
        same: bool = False,
    ) -> Tensor:
        kernel_extent = [(k - 1) * d + 1 for k, d in zip(weights.shape[1:3], dilation, strict=True)]
        return self.add_operator(
            "DEPTHWISE_CONV_2D",
            [x, self.add_constant(weights), self.add_constant(bias)],
            (*_compute_output_shape(x.shape, kernel_extent, stride, same), x.shape[3]),
            schema.DepthwiseConv2DOptionsT(
                padding=schema.Padding.SAME if same else _VALID,
                strideH=stride[0],
                strideW=stride[1],
                depthMultiplier=1,
                dilationHFactor=dilation[0],
                dilationWFactor=dilation[1],
            ),
            version=2,
        )

    def add_pool(self, name: str, x: Tensor, height: int, width: int) -> Tensor:
        return self.add_operator(
            name,
            [x],
            (
                *_compute_output_shape(x.shape, (height, width), (height, width), same=False),
                x.shape[3],
            ),
            schema.Pool2DOptionsT(
                padding=_VALID,
                strideH=height,
                strideW=width,
                filterHeight=height,
                filterWidth=width,
            ),
        )

    def add_binary(self, name: str, a: Tensor, b: Tensor | float, options: Any = None) -> Tensor:
        operand = b if isinstance(b, Tensor) else self.add_constant([float(b)])
        return self.add_operator(
            name, [a, operand], np.broadcast_shapes(a.shape, operand.shape), options
        )

    def add_sum(self, a: Tensor, b: Tensor, *, relu: bool = False) -> Tensor:
        options = schema.AddOptionsT(fusedActivationFunction=_RELU if relu else 0)
        return self.add_binary("ADD", a, b, options)

    def add_difference(self, a: Tensor, b: Tensor) -> Tensor:
        return self.add_binary("SUB", a, b)

    def add_product(self, a: Tensor, b: Tensor | float) -> Tensor:
        return self.add_binary("MUL", a, b)

    def add_unary(self, name: str, x: Tensor) -> Tensor:
        return self.add_operator(name, [x], x.shape)

    def add_swish(self, x: Tensor) -> Tensor:
        return self.add_product(x, self.add_unary("LOGISTIC", x))

    def add_mean(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        return self.add_operator(
            "MEAN", [x, self.add_constant(axes)], shape, schema.ReducerOptionsT(keepDims=True)
        )

    def add_reshape(self, x: Tensor, *shape: int) -> Tensor:
        shape = np.broadcast_to(0, x.shape).reshape(shape).shape  # resolves a size of -1
        return self.add_operator("RESHAPE", [x, self.add_constant(shape)], shape)

    def add_pad(self, x: Tensor, widths: Sequence[Sequence[int]]) -> Tensor:
        shape = [size + sum(pair) for size, pair in zip(x.shape, widths, strict=True)]
        return self.add_operator("PAD", [x, self.add_constant(widths)], shape)

    def add_slice(self, x: Tensor, ranges: dict[int, tuple[int, int]]) -> Tensor:
        """`ranges` maps an axis to its start index and size; operand axes are kept whole."""
        begin, shape = zip(
            *(ranges.get(axis, (0, n)) for axis, n in enumerate(x.shape)), strict=True
        )
        return self.add_operator(
            "SLICE", [x, self.add_constant(begin), self.add_constant(shape)], shape
        )

    def add_transpose(self, x: Tensor, *axes: int) -> Tensor:
        return self.add_operator(
            "TRANSPOSE", [x, self.add_constant(axes)], [x.shape[axis] for axis in axes]
        )

    def add_concatenation(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        return self.add_operator(
            "CONCATENATION", parts, shape, schema.ConcatenationOptionsT(axis=axis)
        )

    def serialize_model(self, outputs: Sequence[Tensor]) -> bytes:
        self._graph.outputs = [tensor.index for tensor in outputs]
        builder = flatbuffers.Builder(1 << 20)
        builder.Finish(self._model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def _compute_output_shape(
    shape: Sequence[int], kernel: Sequence[int], stride: Sequence[int], same: bool
) -> tuple[int, ...]:
    """Return the batch size, height and width of a convolution of an NHWC tensor."""
    sizes = zip(shape[1:3], kernel, stride, strict=True)
    return (shape[0], *((n - (1 if same else k)) // s + 1 for n, k, s in sizes))
