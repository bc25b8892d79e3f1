"""Turns a BERT checkpoint into an int8 ONNX graph, for models published without one.

The usual exporters need PyTorch, which is larger than all the rest of Deskcrew.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors import safe_open

from knowledge.errors import KnowledgeError

FUSED_OPERATOR_DOMAIN = "com.microsoft"
# Processors without VNNI overflow when they add products of full 8-bit weights.
MAX_QUANTIZED_WEIGHT = 63


def export_to_onnx(config_file: Path, weights_file: Path, *, is_classifier: bool = False) -> bytes:
    """Return a serialized graph that maps one text's `input_ids` to its token vectors.

    With `is_classifier`, it maps a text pair's `input_ids` and `token_type_ids` to its logits.
    """
    config = json.loads(config_file.read_bytes())
    if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
        raise KnowledgeError("it is not a BERT model and has no onnx/model_quantized.onnx")
    with safe_open(weights_file, "numpy") as weights:
        graph = _GraphBuilder(weights, config["layer_norm_eps"], "bert." if is_classifier else "")
        hidden = graph.add_embeddings(has_token_types=is_classifier)
        for layer in range(config["num_hidden_layers"]):
            hidden = graph.add_encoder_layer(
                hidden, f"encoder.layer.{layer}", config["num_attention_heads"]
            )
        if is_classifier:
            hidden = graph.add_classifier(hidden)
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"])
        for name in (("input_ids", "token_type_ids") if is_classifier else ("input_ids",))
    ]
    output = helper.make_tensor_value_info(hidden, TensorProto.FLOAT, None)
    model = helper.make_model(
        helper.make_graph(graph.nodes, "bert", inputs, [output], graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(FUSED_OPERATOR_DOMAIN, 1)],
        ir_version=8,
    )
    return bytes(model.SerializeToString())


class _GraphBuilder:
    def __init__(self, weights: Any, epsilon: float, prefix: str) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._weights = weights
        self._epsilon = epsilon
        self._prefix = prefix

    def add_embeddings(self, *, has_token_types: bool) -> str:
        table, scales = _quantize_rows(self._load_weight("embeddings.word_embeddings.weight"), 127)
        words = self._add_node(
            "Mul",
            self._add_node(
                "Cast", self._add_node("Gather", table, "input_ids"), to=TensorProto.FLOAT
            ),
            self._add_node("Gather", scales[:, None], "input_ids"),
        )
        position_embeddings = self._load_weight("embeddings.position_embeddings.weight")
        token_types = self._load_weight("embeddings.token_type_embeddings.weight")
        if has_token_types:
            selected_types = self._add_node("Gather", token_types, "token_type_ids")
            words = self._add_node("Add", words, selected_types)
        else:
            position_embeddings = position_embeddings + token_types[0]
        length = self._add_node("Shape", "input_ids", start=1)
        positions = self._add_node("Slice", position_embeddings, np.zeros(1, np.int64), length)
        return self._add_residual_layer_norm(words, positions, "embeddings")

    def add_encoder_layer(self, hidden: str, name: str, head_count: int) -> str:
        parts = [
            self._add_dense_layer(hidden, f"{name}.attention.self.{p}")
            for p in ("query", "key", "value")
        ]
        attended = self._add_node(
            "MultiHeadAttention", *parts, domain=FUSED_OPERATOR_DOMAIN, num_heads=head_count
        )
        attended = self._add_dense_layer(attended, f"{name}.attention.output.dense")
        hidden = self._add_residual_layer_norm(attended, hidden, f"{name}.attention.output")
        intermediate = self._add_node(
            "Gelu",
            self._add_dense_layer(hidden, f"{name}.intermediate.dense"),
            domain=FUSED_OPERATOR_DOMAIN,
        )
        output = self._add_dense_layer(intermediate, f"{name}.output.dense")
        return self._add_residual_layer_norm(output, hidden, f"{name}.output")

    def add_classifier(self, hidden: str) -> str:
        first_token = self._add_node("Gather", hidden, np.array(0, np.int64), axis=1)
        pooled = self._add_node("Tanh", self._add_dense_layer(first_token, "pooler.dense"))
        weight, bias = (self._weights.get_tensor(f"classifier.{p}") for p in ("weight", "bias"))
        return self._add_node("Gemm", pooled, weight, bias, transB=1)

    def _add_dense_layer(self, value: str, name: str) -> str:
        matrix, scales = _quantize_rows(self._load_weight(f"{name}.weight"), MAX_QUANTIZED_WEIGHT)
        bias = self._load_weight(f"{name}.bias")
        return self._add_node(
            "DynamicQuantizeMatMul", value, matrix.T, scales, "", bias, domain=FUSED_OPERATOR_DOMAIN
        )

    def _add_residual_layer_norm(self, value: str, other: str, name: str) -> str:
        scale, bias = (self._load_weight(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        total = self._add_node("Add", value, other)
        return self._add_node("LayerNormalization", total, scale, bias, epsilon=self._epsilon)

    def _load_weight(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self._weights.get_tensor(self._prefix + name), np.float32)

    def _add_node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._add_constant(each) for each in inputs]
        output = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _add_constant(self, value: NDArray[Any]) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(value, name))
        return name


def _quantize_rows(
    matrix: NDArray[np.float32], limit: int
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return `matrix` as integers of magnitude up to `limit`, and the scale of each row."""
    scales = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / limit
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales
