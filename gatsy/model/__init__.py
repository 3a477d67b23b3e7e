"""Tensors in and out: sparse products, samplers, encoders and losses. Nothing here reads a store or a config."""
