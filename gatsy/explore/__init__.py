"""Questions to ask of a finished run."""
