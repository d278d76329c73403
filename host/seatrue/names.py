from seatrue_shared.names import unknown

__all__ = ["unknown"]
