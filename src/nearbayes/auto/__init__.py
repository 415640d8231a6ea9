"""The default model: tuned views of both families, pooled by their left-out scores."""
