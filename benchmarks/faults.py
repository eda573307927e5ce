"""Kill each kind of party, and cut a link, at every stage of a real federation.

python benchmarks/faults.py [--transport nats|websocket] [--only site coordinator nats link disk]
                            [--every N]

It needs the `dev` extra and nats-server. `link` and `disk` need root, for network namespaces and
a small tmpfs. Each case is a federation of its own, and must end with one model, no mask used
twice, and no upload ahead of its ledger. Without noise, that model must be the simulation's.
"""

import argparse
import contextlib
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from consortium import Consortium
from party_process import Fault
from ports import free_port

# Between them they have every kind of message.
PLANS = {
    "census": {"vocab": "census", "census_max_words": 8000, "rounds": 1, "pool_scores": True},
    "private": {
        "sites": 4,
        "max_dropouts": 1,
        "epsilon": 3.0,
        "dp_unit": "sentence",
        "dp_units": 200,
        "rounds": 2,
    },
    # Each goes on from a run of one round. The site that is struck is the giver, or the newcomer.
    "giver": {"rounds": 1},
    "newcomer": {"rounds": 1},
}
SITE, SILENCE = "ward-00", 2
SCHEMES = {"nats": "tls", "websocket": "wss"}


def shell(script: str) -> None:
    subprocess.run(["sh", "-ec", script], check=True)


@contextlib.contextmanager
def namespaces() -> Iterator[tuple[str, str]]:
    hub, far = (f"secfedner-{os.getpid()}-{name}" for name in ("hub", "far"))
    try:
        shell(f"""ip netns add {hub}; ip netns add {far}
            ip -n {hub} link add wire type veth peer name wire netns {far}
            ip -n {hub} address add 192.0.2.1/24 dev wire
            ip -n {far} address add 192.0.2.2/24 dev wire
            ip -n {hub} link set lo up; ip -n {hub} link set wire up
            ip -n {far} link set wire up""")
        yield hub, far
    finally:
        shell(f"ip netns delete {hub}; ip netns delete {far}")


def address(transport: str, host: str = "127.0.0.1") -> str:
    return f"{SCHEMES[transport]}://{host}:{free_port()}"


def begin_successor(federation: Consortium, is_new: bool) -> None:
    federation.run()
    federation.first_key = (federation.run_folder(SITE).model_path / "vocabulary.key").read_bytes()
    changes = ["--giver", SITE, "--add", federation.add_site("new")]
    if is_new:
        shutil.rmtree(federation.folder / SITE)
        changes = ["--remove", SITE, "--add", federation.add_site(SITE)]
    federation.amend("--rounds", 2, *changes)
    for trace in federation.folder.glob("*.trace"):
        trace.unlink()


def case(transport: str, plan: str, party: str, fault: Fault | None) -> Consortium:
    with contextlib.ExitStack() as stack:
        folder, where = stack.enter_context(tempfile.TemporaryDirectory()), address(transport)
        if party == "link":
            hub, far = stack.enter_context(namespaces())
            wire, where = f"ip -n {hub} link set wire", address(transport, "192.0.2.1")
            fault = fault._replace(action=f"{wire} down; (sleep {2.5 * SILENCE}; {wire} up) &")
        federation = Consortium(folder, **PLANS[plan], advertise=where, silence_seconds=SILENCE)
        if party == "link":
            others = "coordinator", "new", *federation.names
            federation.namespaces = dict.fromkeys(others, hub) | {SITE: far}
        stack.enter_context(federation)
        if is_successor := plan in ("giver", "newcomer"):
            begin_successor(federation, plan == "newcomer")
        victim = "coordinator" if party == "coordinator" else SITE
        results = federation.run({victim: fault})
        federation.check_invariants(results)
        if is_successor:
            keys = {
                (federation.run_folder(n).model_path / "vocabulary.key").read_bytes()
                for n in federation.names
            }
            if keys != {federation.first_key} or results[0]["skipped_rounds"]:
                raise AssertionError("The successor has lost the key or a round.")
        elif (
            not federation.plan.privacy
            and results[0]["model_digest"] != federation.simulated_digest()
        ):
            raise AssertionError("The model is not the simulation's.")
        federation.struck = [note["fault"] for note in federation.trace(victim, "fault")]
        federation.sent = {name: federation.trace(name, "kind") for name in ("coordinator", SITE)}
        return federation


def full_disk(transport: str, party: str) -> None:
    """The party's folder is a tmpfs that fills up in mid-run, and is then made larger."""
    with tempfile.TemporaryDirectory() as folder:
        place = Path(folder, party)
        place.mkdir()
        shell(f"mount -t tmpfs -o size=64m,mode=700 tmpfs {place}")
        try:
            plan = {"table_rows": 100_000, "rounds": 6, "silence_seconds": 4}
            with Consortium(folder, advertise=address(transport), **plan) as federation:
                filling = Fault(5, "before", f"cat /dev/zero >{place}/filler 2>/dev/null || true")
                names = ["coordinator", *federation.names]
                running = [federation.start(n, filling if n == names[-1] else None) for n in names]
                federation.wait_until(lambda: any(process.exitcode for process in running))
                (place / "filler").unlink()
                for process in running:
                    process.terminate()
                    process.join()
                errors = [x for n in names for x in federation.log(n).splitlines() if "Error" in x]
                results = federation.run()
                federation.check_invariants(results)
                is_same = results[0]["model_digest"] == federation.simulated_digest()
                print(f"full disk at {party}: same model {is_same}, after {errors}", flush=True)
        finally:
            shell(f"umount {place}")


def main() -> None:
    parties = ["site", "coordinator", "nats", "link", "disk"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parties, default=parties)
    parser.add_argument("--transport", choices=SCHEMES, default="nats")
    parser.add_argument("--every", type=int, default=1, help="run only each Nth case, as a sample")
    arguments = parser.parse_args()
    chosen, transport, passed, failed = arguments.only, arguments.transport, 0, 0
    numbers = itertools.count()
    os.environ["no_proxy"] = "127.0.0.1,192.0.2.1"
    warnings.simplefilter("ignore")
    for plan in PLANS if set(chosen) - {"disk"} else ():
        sent = case(transport, plan, "site", None).sent
        for party in (party for party in chosen if party != "disk"):
            messages = sent["coordinator" if party == "coordinator" else SITE]
            for nth, message in enumerate(messages):
                # The second round has the first one's stages, and the first plan the set-up's.
                steps = {"private": (3, 6), "giver": (2,), "newcomer": (2,)}.get(plan)
                is_signing = (
                    plan == "private" and message["kind"].startswith("Confirmation") and nth > 5
                )
                if steps and message["round"] not in steps and not is_signing:
                    continue
                if plan == "newcomer" and party != "site":
                    continue
                # The last message of a step comes before a checkpoint, and then its key is deleted.
                ends_step = message["kind"] == ("Release" if plan == "private" else "Upload")
                stored = ["stored"] * (ends_step and (plan, message["round"]) != ("census", 2))
                for when in ("before", "after", *stored) if party == "site" else ("after",):
                    if next(numbers) % arguments.every:
                        continue
                    fault = Fault(nth, when, "kill-nats" if party == "nats" else "die")
                    try:
                        (outcome,) = case(transport, plan, party, fault).struck
                        passed += 1
                    except AssertionError as error:
                        outcome, failed = f"FAILED {when} {message}: {error}", failed + 1
                    print(f"{plan:8} {party:12} {nth:2} {outcome}", flush=True)
    for party in ("coordinator", SITE) if "disk" in chosen else ():
        full_disk(transport, party)
    print(f"{passed} passed, {failed} failed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
