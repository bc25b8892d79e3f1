"""Gives fastembed the very model file that Deskcrew uses."""

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

MODEL = "Xenova/all-MiniLM-L6-v2"
CACHE_DIRECTORY = constants.HF_HUB_CACHE
_SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")


def register_model(model_file="onnx/model_quantized.onnx"):
    """`onnx/model.onnx` is the unquantised one, as fastembed ships for this model."""
    # fastembed takes a model for complete once its ONNX file is in the cache.
    for name in (model_file, *_SETTINGS):
        if not try_to_load_from_cache(MODEL, name):
            hf_hub_download(MODEL, name)
    TextEmbedding.add_custom_model(
        MODEL,
        pooling=PoolingType.MEAN,
        normalization=True,
        sources=ModelSource(hf=MODEL),
        dim=384,
        model_file=model_file,
    )
