"""`hf-diffnet train`, for `accelerate launch scripts/train.py ...`. It takes the same options."""

import sys

from hf_diffnet.cli import main as cli


def main() -> None:
    """The TPU launcher imports this file, and calls this."""
    if status := cli.main(["train", *sys.argv[1:]]):
        sys.exit(status)


if __name__ == "__main__":
    main()
