"""The pco2 method."""
