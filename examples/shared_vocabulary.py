"""Three sites find the words that all of them use. No word leaves a site."""

from secfedner.secagg import Coordinator, Identity, Site, Terms
from secfedner.vocab import WordCensus, WordHasher


def exchange(steps):  # in a deployment: write step.store to disk, then send step.send
    while steps[0].send:
        for step in steps:
            coordinator.receive(step.send)
        steps = [sites[name].receive(reply) for name, reply in coordinator.close().items()]
    return steps


words = {
    "north": ["Lindqvist", "has", "a", "fever"],
    "south": ["Okoro", "has", "no", "fever"],
    "west": ["Fever", "has", "kept", "Okoro", "here"],
}
identities = {name: Identity() for name in words}
terms = Terms({name: identity.public_key for name, identity in identities.items()})
sites = {name: Site(terms, name, identity) for name, identity in identities.items()}
coordinator = Coordinator(terms)
exchange([site.hello() for site in sites.values()])

# Every site derives the same key. The coordinator has none, and so sees only hashes.
hashers = {name: WordHasher(site.shared_key("vocabulary")) for name, site in sites.items()}
census = WordCensus(min_sites=3, max_words=1000)
coordinator.begin(census.round(1), census.announce)
vectors = {name: census.vector(words[name], hashers[name]) for name in sites}
steps = exchange([sites[name].begin(census.round(1), vectors[name]) for name in sites])

for name, step in zip(sites, steps, strict=True):
    table = census.table(step.announcement, hashers[name])
    print(name, {word: table.row(word) for word in words[name] if table.row(word)})
