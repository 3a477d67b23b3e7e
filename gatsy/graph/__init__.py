"""Occurrences to the artist graph."""
