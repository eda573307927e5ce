"""Some of a simulation's sites, behind calls whose arguments are plain values."""

from collections.abc import Iterator, Sequence
from typing import Any

import safetensors.numpy

from secfedner._data.document import Sentence, Span
from secfedner._features.vectors import Vectors, find_vectors
from secfedner._progress import Progress
from secfedner.federation._shared_state import SharedState
from secfedner.federation._site import TrainingSite
from secfedner.plan import Plan
from secfedner.secagg import Identity

# An action, the sites that take it, and its arguments. A broadcast thus crosses a pipe once.
Call = tuple[str, Sequence[str], Sequence[Any]]
# A site's sentences, and the sizes of its units.
Holding = tuple[Sequence[Sentence], Sequence[int]]


def start_call(
    plan: Plan,
    name: str,
    secrets: tuple[bytes, bytes | None],
    holding: Holding,
    state: SharedState,
    private_steps: int,
    device: str,
) -> Call:
    """`secrets` are the site's identity and its memory."""
    (sentences, unit_sizes), stored = holding, safetensors.numpy.save(state.arrays())
    plain = [(sentence.words, sentence.spans, sentence.follows) for sentence in sentences]
    return (
        "start",
        [name],
        [plan.model_dump(), *secrets, plain, stored, unit_sizes, private_steps, device],
    )


class Host:
    site_kind = TrainingSite

    def __init__(self) -> None:
        self._sites: dict[str, TrainingSite] = {}
        self._vectors: Vectors | None = None

    def serve(self, calls: Sequence[Call]) -> Iterator[tuple[str, Any]]:
        """Yield each site's answer as soon as it is ready."""
        for action, names, arguments in calls:
            for name in names:
                if action == "start":
                    yield name, self._start(name, *arguments)
                elif action == "state":
                    yield name, safetensors.numpy.save(self._sites[name].state.arrays())
                else:
                    yield name, getattr(self._sites[name], action)(*arguments)

    def _start(
        self,
        name: str,
        settings: dict[str, Any],
        identity: bytes,
        memory: bytes | None,
        sentences: list[Any],
        state: bytes,
        unit_sizes: list[int],
        private_steps: int,
        device: str,
    ) -> Any:
        plan = Plan(**settings)
        # One mapping serves all of this process's sites.
        if plan.vectors_digest and self._vectors is None:
            self._vectors = find_vectors(plan.vectors_digest, None, None, Progress())
        self._sites[name] = self.site_kind(
            plan,
            name,
            Identity(identity),
            memory,
            [
                Sentence(words, tuple(Span(*span) for span in spans), None, follows)
                for words, spans, follows in sentences
            ],
            self._vectors,
            SharedState.from_arrays(safetensors.numpy.load(state)),
            unit_sizes,
            private_steps,
            device,
        )
        return self._sites[name].hello()
