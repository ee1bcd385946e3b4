"""`python -m jaxsparse` is the command line."""

from jaxsparse.cli.main import main

if __name__ == "__main__":
    main()
