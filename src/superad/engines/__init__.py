"""Backbones, and the engines that run them."""
