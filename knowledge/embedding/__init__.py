"""Local sentence embeddings: the embedder, model files and ONNX export."""
