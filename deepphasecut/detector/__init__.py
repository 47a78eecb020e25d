"""From the files that detectors write to an object, with the evidence for it.

Patterns here are NumPy arrays with zero frequency near the middle, until `prepare` moves it to index 0.
"""
