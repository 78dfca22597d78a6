"""Inspecting many files, on one machine or many, and shipping a model."""
