"""Reads weights and operators from the official BirdNET graph, whose checksum fixes each index."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgesound.models.birdnet_front_end import MelBand

MEL_COUNT = 96
# Tensor indices. A pair has one for each mel image.
_MEL_TENSORS, _HANN_TENSORS, _EXPONENT_TENSORS = (166, 168), (129, 126), (165, 167)
_SCALE_TENSOR, _SHIFT_TENSOR = 163, 162
_OPERATOR_NAMES = {
    code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()
}


class BirdNetWeights:
    def __init__(self, official_model: bytes) -> None:
        self._model = schema.ModelT.InitFromPackedBuf(official_model, 0)
        self._tensors = self._model.subgraphs[0].tensors
        self.operators = self._model.subgraphs[0].operators
        codes = self._model.operatorCodes
        self.operator_names = [
            _OPERATOR_NAMES[codes[operator.opcodeIndex].builtinCode] for operator in self.operators
        ]
        # One value for each row of the two concatenated mel images.
        self.mel_exponents = np.repeat([*map(self.get_constant, _EXPONENT_TENSORS)], MEL_COUNT)
        self.mel_shifts = np.repeat(self.get_constant(_SHIFT_TENSOR), MEL_COUNT)

    def get_constant(self, tensor_index: int) -> np.ndarray:
        tensor = self._tensors[tensor_index]
        data = self._model.buffers[tensor.buffer].data
        dtype = np.int32 if tensor.type == schema.TensorType.INT32 else np.float32
        return np.frombuffer(data, dtype).reshape(() if tensor.shape is None else tensor.shape)

    def get_parameters(self, operator_index: int) -> list[np.ndarray]:
        """Return an operator's inputs after the first: for a layer, its weights and bias."""
        return [self.get_constant(index) for index in self.operators[operator_index].inputs[1:]]

    def compute_mel_matrix(self, band: MelBand) -> np.ndarray:
        """Return the matrix from a folded frame to mel rows, highest frequency first."""
        image_index = band.image_index
        mel = self.get_constant(_MEL_TENSORS[image_index])[list(reversed(band.rows))]
        positions = np.arange(band.folded_length) * band.decimation + band.frame_length // 2
        phases = 2 * np.pi / band.frame_length * np.outer(np.arange(mel.shape[1]), positions)
        hann = self.get_constant(_HANN_TENSORS[image_index])[positions]
        matrix = mel @ np.cos(phases) * hann * band.decimation
        matrix[:, 0] /= 2  # Folding counts the centre sample twice.
        # The image's scale follows the square and the power; invert those to apply it here.
        exponent = float(self.get_constant(_EXPONENT_TENSORS[image_index]))
        return matrix * float(self.get_constant(_SCALE_TENSOR)[image_index]) ** (0.5 / exponent)
