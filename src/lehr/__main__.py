"""`python -m lehr` is the `lehr` command."""

from lehr.cli import main

if __name__ == "__main__":
    main(prog_name="lehr")
