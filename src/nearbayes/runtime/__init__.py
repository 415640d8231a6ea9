"""The vector type, the compile policy and the thread pool."""
