"""The names of one federation's streams and subjects. Several can share a server."""

from typing import NamedTuple

from secfedner.plan import Plan


class Stream(NamedTuple):
    name: str
    subjects: str

    @property
    def reading(self) -> str:
        return f"$JS.API.DIRECT.GET.{self.name}"


class Subjects:
    def __init__(self, plan: Plan) -> None:
        short = (plan.authority or "")[:16]
        self.prefix = f"secfedner.{short}"
        # All that the coordinator says, for good; and what sites send, until its stage closes.
        self.log = Stream(f"secfedner-{short}-log", f"{self.prefix}.log")
        self.mail = Stream(f"secfedner-{short}-mail", self.mail_from("*"))
        self.news = f"{self.prefix}.news"

    def mail_from(self, site: str) -> str:
        return f"{self.prefix}.mail.{site}"

    def pulse_of(self, site: str) -> str:
        return f"{self.prefix}.pulse.{site}"

    def inbox_of(self, user: str) -> str:
        return f"{self.prefix}.inbox.{user}"
