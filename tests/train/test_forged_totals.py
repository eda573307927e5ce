"""A coordinator and a colluding site can forge sums. That must not single a site out."""

import numpy as np
import pytest
from parties import refused, relay
from runs import SITES, resolved, site_of, small_plan

from secfedner.data.document import sentences_of
from secfedner.secagg import Coordinator, Identity
from secfedner.secagg import _messages as m
from secfedner.secagg._masks import Vector
from secfedner.train.rings import Ring32, average
from secfedner.train.schedule import Schedule, Sizes, Training

IDENTITIES = {name: Identity() for name in "abcd"}
PLAN = resolved(small_plan(clients=4), IDENTITIES)


def sites_told(totals):
    """Real sites that have been given these totals in place of the sum of their sizes."""
    sites = {
        name: site_of(PLAN, name, identity, sentences_of(data))
        for (name, identity), data in zip(IDENTITIES.items(), SITES, strict=True)
    }
    coordinator = Coordinator(PLAN.terms)
    replies = [site.open_epoch() for site in sites.values()]
    while coordinator.waiting_for:
        for reply in replies:
            coordinator.receive(reply.send)
        replies = [sites[name].receive(reply) for name, reply in coordinator.close().items()]
    uploads = [site.begin(Sizes()).send for site in sites.values()]
    colluder = sites["d"]._protocol
    scope, pad_key = colluder._scope(colluder._epoch.id), colluder._keys.pad_key

    def tell(site, total):
        vector = Vector.zeros(1)
        vector.signed[0] = total
        vector.seals[:] = scope.seals(pad_key, vector.signed)
        vector.add_streams(scope.pads(pad_key, range(4)))
        site.receive(relay(uploads[0], m.Sum(colluder._epoch.id, b"\1" * 4, vector.wire.tobytes())))

    for site, total in zip(sites.values(), totals, strict=False):
        tell(site, total)
    return sites, coordinator, tell


def test_sites_that_were_given_different_totals_get_no_sum():
    sites, coordinator, _ = sites_told([360, 2**31 - 1, 2**31 - 1, 2**31 - 1])
    Schedule(PLAN).open(coordinator, Training(1), 0)
    for site in sites.values():
        coordinator.receive(site.begin(Training(1)).send)
    with refused("model"):
        coordinator.close()


@pytest.mark.parametrize("total", [-5, 0, 1])
def test_an_impossible_total_is_refused_for_good(total):
    sites, _, tell = sites_told([])
    with refused("total-size"):
        tell(sites["a"], total)
    with refused("total-size"):
        sites["a"].begin(Training(1))


@pytest.mark.parametrize("weight", [-5, 0, 101])
def test_an_impossible_weight_is_refused(weight):
    with refused("weight"):
        average(Ring32(), np.array([1, weight], np.int32), 100)
