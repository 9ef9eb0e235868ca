"""The `handful` command."""

import sys

from handful.errors import InputError


def main() -> None:
    from handful.cli.commands import app

    try:
        app(prog_name="handful")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # a full disk, a file open in a spreadsheet, no permission
        print(
            f"Error: {error}. Check the free space and permissions, "
            "close the file if it is open, and run again.",
            file=sys.stderr,
        )
        sys.exit(2)
