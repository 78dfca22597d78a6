"""Inspecting many files, on one machine or many."""
