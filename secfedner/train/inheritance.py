"""What a run takes over from the private model that it starts or learns from."""

from dataclasses import dataclass
from pathlib import Path

from secfedner.data.subjects import parse_subject
from secfedner.errors import InputError
from secfedner.models.storage import read_lineage
from secfedner.plan.settings import Settings
from secfedner.privacy.account import Account
from secfedner.privacy.ledger import dataset_of
from secfedner.starter.cache import names_a_starter


@dataclass(frozen=True)
class Inheritance:
    """The account of a model's private runs. It is empty if the model had none."""

    is_private: bool = False  # its last run had differential privacy
    dataset: str | None = None  # whose ledgers, on this machine, hold one of those runs
    subject: str | None = None

    @classmethod
    def of(cls, model: Path | None) -> "Inheritance":
        if model is None or names_a_starter(model):
            return cls()
        lineage = read_lineage(model)
        private = [origin for origin in reversed(lineage) if origin and origin.epsilon is not None]
        if not private:
            return cls()
        runs = [origin.first_plan_digest or origin.plan_digest for origin in private]
        subject = private[0].subject
        return cls(
            is_private=private[0] is lineage[-1],
            dataset=next(filter(None, map(dataset_of, runs)), None),
            # That the earlier notes had no subjects says nothing of the new ones.
            subject=None if parse_subject(subject).is_none else subject,
        )

    def charged_to(self, account: Account) -> Account:
        """The account, in the ledger of the model's runs. A new name would start a new total."""
        if self.dataset is None:
            return account
        if account.dataset and account.dataset.lower() != self.dataset:
            raise InputError(
                f"The model was trained on the data set {self.dataset}, and a run that builds on "
                "it is charged to the same ledger. Leave out --dataset."
            )
        return Account(account.dataset or self.dataset, account.limit, account.no_dp)

    def require_noise(self, plan: Settings, account: Account) -> None:
        if self.is_private and plan.epsilon is None and not account.no_dp:
            raise InputError(
                "The model has differential privacy, and this run has none, so its result would "
                "have no ε for the text that it reads. Accept that with --no-dp, or with --from "
                "add --epsilon."
            )
