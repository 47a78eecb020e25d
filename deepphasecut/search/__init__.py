"""The one way from a measurement to an answer: Problem → `search` → Candidates → `assess` → Result."""
