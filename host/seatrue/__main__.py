"""The `seatrue` command: turns what can go wrong into one line and an exit status."""

import gc
import sys

from seatrue_shared.errors import SeatrueError

_EXTRAS = {"distributed": "cluster", "mpremote": "board", "mpy_cross": "board"}


def main() -> None:
    # Collections while the scientific libraries load, and at exit, take a fifth of a short fit.
    gc.set_threshold(100_000)
    try:
        from seatrue.cli import seatrue

        seatrue(prog_name="seatrue")
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package.startswith("seatrue"):
            raise
        extra = _EXTRAS.get(package, "host")
        sys.exit(
            f"Error: This command needs {package}, which comes with the extra seatrue[{extra}]. "
            f'In the folder that holds seatrue, run: pip install ".[{extra}]"'
        )
    except SeatrueError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}.")
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
