"""How good the neighbors are, beside untrained baselines."""
