"""Ranks, their devices, and the collectives between them."""
