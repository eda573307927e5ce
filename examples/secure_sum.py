"""Three sites add NumPy vectors. The coordinator can read neither the vectors nor their sum."""

import numpy as np

from secfedner.secagg import Coordinator, Identity, Round, Site, Terms


def exchange(steps):  # in a deployment: write step.store to disk, then send step.send
    while steps[0].send:
        for step in steps:
            coordinator.receive(step.send)
        steps = [sites[name].receive(reply) for name, reply in coordinator.close().items()]
    return steps


vectors = {"north": np.array([1, 2, 3]), "south": np.array([10, 20, 30]), "west": np.full(3, -5)}
identities = {name: Identity() for name in vectors}
terms = Terms({name: identity.public_key for name, identity in identities.items()})
sites = {name: Site(terms, name, identity) for name, identity in identities.items()}
coordinator, first = Coordinator(terms), Round(number=1, length=3)

exchange([site.hello() for site in sites.values()])
coordinator.begin(first)
print(exchange([sites[name].begin(first, vector) for name, vector in vectors.items()])[0].total)
