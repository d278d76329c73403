"""The spectral method."""
