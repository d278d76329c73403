"""The LSTM of Loose, Short and Toler 2020 in Keras: the peer of the benchmark.

    python tools/rig/keras_lstm.py TRAINING.csv MODEL.keras TARGET INPUT...

Its windows end at the row that they predict, since a device cannot look ahead.
"""

import sys

import keras
import numpy as np
import pandas as pd

UNITS, WINDOW, BATCH, EPOCHS, DROPOUT = 50, 100, 80, 20, 0.4


def scaled(table, training):
    """Gaps bridged, and each column mapped to 0-1 by its training range."""
    low, high = training.quantile(0.001), training.quantile(0.999)
    return ((table.ffill().bfill() - low) / (high - low)).clip(-1, 2), low, high


def windows(x):
    views = np.lib.stride_tricks.sliding_window_view(x.to_numpy("float32"), WINDOW, axis=0)
    return views.transpose(0, 2, 1)


def main(source, out, target, *inputs):
    table = pd.read_csv(source)[[*inputs, target]]
    table, _, _ = scaled(table, table)
    keras.utils.set_random_seed(0)
    layers = [keras.layers.LSTM(UNITS), keras.layers.Dropout(DROPOUT), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((WINDOW, len(inputs))), *layers])
    model.compile("adam", "mse")
    y = table[target].to_numpy()[WINDOW - 1 :]
    model.fit(windows(table[list(inputs)]), y, batch_size=BATCH, epochs=EPOCHS, verbose=0)
    model.save(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
