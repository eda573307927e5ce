"""`secfedner ledger`."""

from argparse import Namespace

from secfedner.errors import InputError
from secfedner.plan.recipes import usual_delta
from secfedner.privacy.accountant import statement
from secfedner.privacy.ledger import Account, Ledgers, folder_for, loosen_limit, total_in_words


def show(arguments: Namespace) -> None:
    account = Account(arguments.dataset)
    ledgers = Ledgers(folder_for(account.dataset, ""))
    if not ledgers.by_site:
        raise InputError(
            f"There is no ledger in {ledgers.folder}. Check the name, and SECFEDNER_LEDGERS."
        )
    limit, unit = min(ledgers.limits(), default=None), ledgers.unit()
    delta = limit.delta if limit else usual_delta(1)
    private, others = len(ledgers.spends()), len(ledgers.without_dp())
    print(f"Runs: {private} with differential privacy, and {others} without.")
    print(f"Spent: {total_in_words(ledgers.total(delta), delta, unit)}.")
    print(f"Limit: {statement(limit.epsilon, limit.delta, unit) if limit else 'none'}.")


def loosen(arguments: Namespace) -> None:
    loosen_limit(arguments.dataset, arguments.epsilon_limit, arguments.delta)
    show(arguments)
