"""Pretrained networks that turn pixels and class names into embeddings."""
