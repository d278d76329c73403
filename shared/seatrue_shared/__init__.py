"""What host and device must agree on. No I/O, and nothing that MicroPython lacks."""

__version__ = "0.1.0"
