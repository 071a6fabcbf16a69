"""`python -m protoadapt`."""

from protoadapt.cli import main

if __name__ == "__main__":
    main()
