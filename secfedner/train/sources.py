"""Where a run's data is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from secfedner._arguments import check_inputs
from secfedner.data.reading import Source, paths_of
from secfedner.errors import InputError

_SINGLE = ("train", "dev", "test", "unlabelled")
_FOR_EACH_SITE = ("sites", "site_tests", "site_devs", "site_unlabelled")


@dataclass(frozen=True)
class DataPaths:
    """Where the data is. With no text to train on, it is the demo corpus."""

    train: Source | None = None
    sites: Sequence[Source] | None = None
    dev: Source | None = None
    test: Source | None = None
    synthetic: bool = False  # the data is given, but comes from the demo corpus
    # Each site's own held-out data, in the order of `sites`.
    site_tests: Sequence[Source] | None = None
    site_devs: Sequence[Source] | None = None
    pools_tests: bool = True  # whether, with no `test`, the sites' own make one together
    checks_ids: bool = True  # a run that has begun goes on with the subjects that it has
    # For a teacher to label, beside `train` or beside `sites`, or in their place.
    unlabelled: Source | None = None
    site_unlabelled: Sequence[Source] | None = None

    def __post_init__(self) -> None:
        if self.train is not None and self.sites is not None:
            raise InputError("Give --train to split one corpus, or --site for each site, not both.")
        if self.is_pooled and (self.sites is not None or self.site_unlabelled is not None):
            raise InputError(
                "--unlabelled goes with --train, and --site-unlabelled with --site. Give one kind."
            )
        for name in _FOR_EACH_SITE:
            each = getattr(self, name)
            is_list = isinstance(each, Sequence) and not isinstance(each, str)
            if each is not None and not (is_list and each):
                raise InputError(f"Give `{name}` as a list, with one site's data in each item.")

    def check_as_given(self) -> None:
        """For a caller's own arguments. Paths that a run has stored may be gone, and be quoted."""
        check_inputs(**vars(self))

    @property
    def is_demo(self) -> bool:
        return not self.is_pooled and self.sites is None and self.site_unlabelled is None

    @property
    def is_pooled(self) -> bool:
        return self.train is not None or self.unlabelled is not None

    @property
    def has_unlabelled(self) -> bool:
        return self.unlabelled is not None or self.site_unlabelled is not None

    def paths(self) -> dict[str, Any]:
        """For each source that is given, its paths, or None if it is only in memory."""
        found: dict[str, Any] = {}
        for name, source in vars(self).items():
            if source is not None and name in _SINGLE:
                found[name] = paths_of(source)
            elif source is not None and name in _FOR_EACH_SITE:
                each = list(map(paths_of, source))
                found[name] = each if all(each) else None
        return found

    def filled_from(self, paths: dict[str, Any]) -> "DataPaths":
        """These sources, with the gaps filled from stored `paths`."""
        replaced = () if self.is_demo else ("train", "sites")
        gaps = [name for name in paths if name not in replaced and vars(self)[name] is None]
        for name in gaps:
            if paths[name] is None:
                raise InputError(f"This run was given `{name}` as documents. Give them again.")
        return replace(self, **{name: paths[name] for name in gaps})

    def or_else(self, paths: dict[str, Any]) -> "DataPaths":
        """For a run that has begun, and was started with these `paths`."""
        return replace(self.filled_from(paths), checks_ids=False, pools_tests="site_tests" in paths)
