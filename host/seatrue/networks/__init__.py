"""Small networks: trained with JAX, stored and run as numpy arrays, and written as TFLite."""

from seatrue.networks.lstm import Lstm
from seatrue.networks.lstm_fit import LstmFit, LstmSettings, fit_lstm
from seatrue.networks.mlp import Mlp, fit_mlp
from seatrue.networks.wrapping import wrap

__all__ = ["Lstm", "LstmFit", "LstmSettings", "Mlp", "fit_lstm", "fit_mlp", "wrap"]
