"""What the user asks of a run, and the checks on it that need no data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from secfedner._progress import Progress
from secfedner._spelling import with_name
from secfedner.errors import InputError
from secfedner.plan.plan import Plan
from secfedner.plan.settings import Settings
from secfedner.privacy.account import Account
from secfedner.train.assets import AssetPaths
from secfedner.train.compute import ComputeOptions
from secfedner.train.distil import Teacher
from secfedner.train.inheritance import Inheritance
from secfedner.train.sources import DataPaths


@dataclass(frozen=True)
class RunRequest:
    """What the user gave."""

    plan: Plan
    data: DataPaths
    assets: AssetPaths = field(default_factory=AssetPaths)
    account: Account = field(default_factory=Account)
    inherits_subject: bool = False

    @property
    def inheritance(self) -> Inheritance:
        return Inheritance.of(self.assets.initial_model or self.assets.teacher)

    def inherited(self) -> "RunRequest":
        """With the data set and the subject's field of the private model that it builds on."""
        inheritance = self.inheritance
        request = replace(self, account=inheritance.charged_to(self.account))
        if not inheritance.subject or self.plan.subject or self.data.is_demo:
            return request
        plan = self.plan.replace(subject=inheritance.subject)
        return replace(request, plan=plan, inherits_subject=True)

    @contextmanager
    def explaining_subject(self) -> Iterator[None]:
        """Around the reading of the data, whose errors may be about a flag that nobody gave."""
        try:
            yield
        except InputError as error:
            subject, message = str(self.plan.subject), str(error)
            if not (self.inherits_subject and ("subject" in message or subject in message)):
                raise
            raise InputError(
                f"This run inherited {with_name('--subject', subject[:40])} from the private model "
                f"that it builds on, and the data does not fit that. {message} Name this data's "
                "own --subject, or give --subject none if nothing says whom a text is about."
            ) from None

    def with_teacher(
        self, last: str | None, compute: ComputeOptions, progress: Progress
    ) -> tuple["RunRequest", Teacher | None]:
        """The teacher that is named now, or else at its `last` place, and the student's request."""
        path = self.assets.teacher or last
        if not path:
            return self, None
        teacher = Teacher(Path(path), self.assets, compute, progress)
        return replace(self, assets=replace(self.assets, encoder=None)), teacher


def check_site_tests(data: DataPaths, dataset: str | None) -> None:
    if data.site_tests and dataset:
        raise InputError(
            "--site-test trains at each site without differential privacy, which the total of the "
            "--dataset would not show. Leave out one of the two."
        )


def check_account(plan: Settings, account: Account) -> None:
    if plan.epsilon and account.no_dp:
        raise InputError("The plan has an ε, and --no-dp asks for none. Leave out one of the two.")
    if plan.epsilon is None and account.limit:
        raise InputError(
            "--epsilon-limit bounds ε, and a run without differential privacy would spend an "
            "unbounded amount. Add --epsilon."
        )
    if account.limit and not account.dataset:
        raise InputError(
            "--epsilon-limit bounds the total of all runs on a data set. Name it with --dataset."
        )
    if account.dataset and plan.dp_unit == "site" and plan.split:
        raise InputError(
            "Sites that are split from --train differ from run to run, so their ε does not add "
            "up. Give each site with --site, or leave out --dataset."
        )
