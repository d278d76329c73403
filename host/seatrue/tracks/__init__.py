"""The tracks method."""
