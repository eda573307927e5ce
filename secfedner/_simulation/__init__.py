"""Whole federations on one machine: one run, or a grid of them."""
