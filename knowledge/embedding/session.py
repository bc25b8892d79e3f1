"""Runs an int8 ONNX model on one sequence of tokens."""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from knowledge.embedding.model_files import fetch_model_file


class InferenceSession:
    """Thread-safe. Each call computes on the calling thread only."""

    def __init__(self, model: str, *, is_classifier: bool = False) -> None:
        # The Linux and macOS builds send telemetry unless this is set before the import.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # The memory pattern would cache an allocation plan for every input length.
        options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(
            _load_graph(model, is_classifier=is_classifier), options, ["CPUExecutionProvider"]
        )
        self._input_names = [argument.name for argument in self._session.get_inputs()]

    def run_model(
        self, token_ids: Sequence[int], type_ids: Sequence[int] = ()
    ) -> NDArray[np.float32]:
        """Return the token vectors, or a classifier's logits. `type_ids` default to 0."""
        ids = np.array([token_ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.array([type_ids], np.int64) if type_ids else np.zeros_like(ids),
        }
        outputs = self._session.run(None, {name: inputs[name] for name in self._input_names})
        return np.asarray(outputs[0][0])


def _load_graph(model: str, *, is_classifier: bool) -> str | bytes:
    weights = fetch_model_file(model, "onnx/model_quantized.onnx", "model.safetensors")
    if weights.suffix == ".onnx":
        return str(weights)
    from knowledge.embedding.onnx_export import export_to_onnx

    config = fetch_model_file(model, "config.json")
    return export_to_onnx(config, weights, is_classifier=is_classifier)
