"""The ph method."""
