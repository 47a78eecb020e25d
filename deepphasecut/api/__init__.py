"""What users call: checking what they pass, and posing it for the engine."""
