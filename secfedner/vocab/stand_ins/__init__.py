"""Stand-ins: no real name is trained on.

    documents -> `blanking` -> text with blanks -> `drawing` or `pool` -> text with stand-ins

The first step needs no secret, and its result holds no protected spelling. All that a site counts,
splits or trains on comes after it, so none of that can depend on how a name is spelt.
"""
