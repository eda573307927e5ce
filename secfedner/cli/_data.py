"""`secfedner data`."""

from argparse import ArgumentParser, Namespace


def add_get_options(parser: ArgumentParser) -> None:
    help = "glove: Stanford's glove.6B.zip, for --vectors glove"
    parser.add_argument("name", metavar="NAME", choices=["glove"], help=help)
    parser.add_argument("--url", help="a mirror of the file")


def get(arguments: Namespace) -> None:
    """Download public data into the cache."""
    from secfedner.report._display import display
    from secfedner.vocab import _glove

    with display() as progress:
        archive = _glove.get(arguments.url, progress)
    print(f"{_glove.CREDIT}\nIt is in {archive}\nUse it with: secfedner run --vectors glove")
