"""Assembling a run: its settings, folder, loggers, checkpoints and summary."""
