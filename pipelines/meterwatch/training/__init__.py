"""From examples to a model folder: one path for every detector and model."""
