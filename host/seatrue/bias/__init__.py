"""The bias method."""
