"""Labelled images: what folders are called, which mask is whose, and what labelling tools save."""
