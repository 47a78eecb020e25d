"""Lightning callbacks that show how a model is doing."""
