"""Float weights from an int8 CNN10 bundle whose checkpoint was not kept, and a second branch.

The graphs hold Winograd kernels with the batch norms folded in. Least squares recovers the 3x3
kernels, and the statistics of example spectrograms restore batch norms that change no output.
"""

from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgesound.models.cnn10_trunk import LAYER_COUNT
from edgesound_convert.conversion.cnn10_source import NORM_PARTS, Tensors
from edgesound_convert.conversion.winograd import build_kernel_transform

SHARED_BLOCKS = 2
_FIRST_KERNEL_RMS, _KERNEL_RMS = 0.3, 0.08  # typical of trained layers, so learning rates apply


def _read_constants(path: Path, operator_name: str) -> list[list[np.ndarray]]:
    """Return the dequantized constant inputs of each operator of one type."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    graph, code = model.subgraphs[0], getattr(schema.BuiltinOperator, operator_name)

    def read_tensor(tensor: schema.TensorT) -> np.ndarray:
        data = model.buffers[tensor.buffer].data
        if tensor.type == schema.TensorType.INT8:
            return (data.view("i1").reshape(tensor.shape).T * tensor.quantization.scale).T
        return data.view("f4").reshape(tensor.shape)

    return [
        [
            read_tensor(graph.tensors[index])
            for index in operator.inputs
            if index >= 0 and model.buffers[graph.tensors[index].buffer].data is not None
        ]
        for operator in graph.operators
        if model.operatorCodes[operator.opcodeIndex].builtinCode == code
    ]


def read_filterbank(bundle: Path) -> np.ndarray:
    return _read_constants(bundle / "mel.tflite", "FULLY_CONNECTED")[0][0][:, ::2].T.copy()


def _read_convolution(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return weights [out, time, mel, in] and biases."""
    operators = _read_constants(path, "CONV_2D")
    if len(operators) == 1:
        return operators[0][0], operators[0][1]
    transform = build_kernel_transform()
    row_weights = 1 / np.linalg.norm(transform, axis=1)  # Rounding error scales with each row.
    inverse = np.linalg.pinv(transform * row_weights[:, None]) * row_weights
    kernels = np.array([kernel[:, 0] for kernel, _ in operators])
    return np.einsum("ia,aojc->oijc", inverse, kernels), operators[1][1]


def recover_tensors(bundle: Path, spectrograms: np.ndarray) -> Tensors:
    """`spectrograms` is [examples, frames, mels], made with the bundle's filterbank."""
    tensors = {"logmel_extractor.melW": read_filterbank(bundle)}

    def add_batch_norm(name: str, *parts: np.ndarray) -> None:
        tensors.update({f"{name}.{key}": part for key, part in zip(NORM_PARTS, parts, strict=True)})

    scale = _read_constants(bundle / "mel.tflite", "MUL")[-1][0] * np.log(10) / 10
    shift = _read_constants(bundle / "mel.tflite", "ADD")[0][0]
    mean, std = spectrograms.mean(axis=(0, 1)), spectrograms.std(axis=(0, 1))
    add_batch_norm("bn0", scale * std, shift + scale * mean, mean, std**2)
    x, std = (spectrograms * scale + shift)[..., None].astype("f4"), np.ones(1, "f4")
    for index in range(LAYER_COUNT):
        weights, bias = _read_convolution(bundle / f"conv{index + 1}.tflite")
        weights = (weights * std).astype("f4")  # The previous layer's output is now normalized.
        padded, (_, rows, bands, _) = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), x.shape
        taps = (
            padded[:, i : i + rows, j : j + bands] @ weights[:, i, j].T for i, j in np.ndindex(3, 3)
        )
        x = sum(taps, np.zeros(1, "f4"))
        mean, std = x.mean(axis=(0, 1, 2)), x.std(axis=(0, 1, 2)) + 1e-6
        gain = (_KERNEL_RMS if index else _FIRST_KERNEL_RMS) / np.sqrt((weights**2).mean((1, 2, 3)))
        block, layer = f"conv_block{index // 2 + 1}", index % 2 + 1
        tensors[f"{block}.conv{layer}.weight"] = (weights.T * gain).T.transpose(0, 3, 1, 2)
        statistics = mean * gain, (std * gain) ** 2
        add_batch_norm(f"{block}.bn{layer}", np.ones_like(std), (mean + bias) / std, *statistics)
        x = np.maximum(x + bias, 0) / std
        if layer == 2:
            x = x[:, : rows // 2 * 2].reshape(len(x), rows // 2, 2, -1, 2, len(std)).mean((2, 4))
    hidden, output = _read_constants(bundle / "head.tflite", "FULLY_CONNECTED")
    tensors |= {"fc1.weight": hidden[0] * std, "fc1.bias": hidden[1]}
    tensors |= {"out.weight": output[0], "out.bias": output[1]}
    return {name: tensor.astype("f4") for name, tensor in tensors.items()}


def is_shared(name: str) -> bool:
    return name.startswith(
        ("bn0", "logmel", *(f"conv_block{i + 1}." for i in range(SHARED_BLOCKS)))
    )


def join_branches(first: Tensors, second: Tensors) -> Tensors:
    """Return one CNN10 with the outputs of both, which have equal weights in the shared blocks.

    Above those, each layer is block-diagonal, so neither branch changes the other's outputs.
    """
    joined = {}
    for name, tensor in first.items():
        other = second[name]
        if is_shared(name):
            assert np.array_equal(tensor, other), name
            joined[name] = tensor
        elif tensor.ndim == 1 or name == f"conv_block{SHARED_BLOCKS + 1}.conv1.weight":
            joined[name] = np.concatenate([tensor, other])
        else:
            kernel_padding = [(0, 0)] * (tensor.ndim - 2)
            joined[name] = np.concatenate([
                np.pad(tensor, [(0, 0), (0, other.shape[1]), *kernel_padding]),
                np.pad(other, [(0, 0), (tensor.shape[1], 0), *kernel_padding]),
            ])  # fmt: skip
    return joined
