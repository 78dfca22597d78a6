"""Fitting and evaluating whole data sets."""
