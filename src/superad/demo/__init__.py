"""Synthetic parts with known defects, so that superad can be tried without photographs."""
