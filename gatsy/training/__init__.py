"""Training on hidden targets, on one device or several ranks."""
