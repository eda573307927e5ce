"""`secfedner ledger`."""

from argparse import Namespace

from secfedner.auditing.datasets import loosen_ledger, show_ledger


def show(arguments: Namespace) -> None:
    print(show_ledger(arguments.dataset))


def loosen(arguments: Namespace) -> None:
    limit, delta = arguments.epsilon_limit, arguments.delta
    print(loosen_ledger(arguments.dataset, epsilon_limit=limit, delta=delta))
