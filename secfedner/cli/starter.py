"""`secfedner starter`."""

from argparse import Namespace

from secfedner.starters import make_starter


def starter(arguments: Namespace) -> None:
    make_starter(
        arguments.locale,
        arguments.out,
        encoder=arguments.encoder,
        vectors=arguments.vectors,
        device=arguments.device,
        progress=True,
    )
