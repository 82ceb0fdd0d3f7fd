"""`python -m onesided` is the command line."""

from onesided.cli import main

if __name__ == "__main__":
    main()
