"""Small networks: trained with JAX, stored and run as numpy arrays, and written as TFLite."""

from seatrue.networks.mlp import Mlp, fit_mlp

__all__ = ["Mlp", "fit_mlp"]
