"""Causal effects in panels: treated cells are missing untreated outcomes."""
