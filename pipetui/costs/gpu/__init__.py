"""A real model on real GPUs, estimated from its shape and their data sheet."""
