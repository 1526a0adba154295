"""`python -m ripstop`."""

from ripstop.cli import main

if __name__ == "__main__":
    main()
