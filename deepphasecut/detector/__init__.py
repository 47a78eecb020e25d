"""From the files that detectors write to an object, with the evidence for it."""
