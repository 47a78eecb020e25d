"""The recipes: MODEL.yaml first, and then DATA-MODEL.yaml on top of it."""
