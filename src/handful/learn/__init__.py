"""From embeddings and evidence to class scores. Everything here takes arrays and touches no file."""
