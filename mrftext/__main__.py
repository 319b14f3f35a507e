"""The entry point of ``python -m mrftext``, which runs the command-line interface."""

from mrftext.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
