"""Scoring boxes against the truth. Only ``metrics`` loads torch, so that ``evaluate`` starts quickly."""
