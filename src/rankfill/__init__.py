"""Estimate the missing entries of a matrix."""
