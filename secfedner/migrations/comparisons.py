"""A comparison's request.json.

Each run's folder is named by a key of its settings. So where a step changes the settings, it also
says how the keys differ from them, and the runs are still found.
"""

from typing import Any

REQUEST_VERSION = 2
# With ε, any of these chose the Bi-LSTM in version 1.
_BILSTM_SETTINGS = {
    *("hidden", "char_filters", "char_dimension", "table_dimension", "initial_input_scale"),
    *("head_rate_factor", "word_dropout", "memory"),
}


def upgrade_request(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 could have a plan file's `protocol`, and had plain digests in its keys."""
    if stored["version"] > 1:
        return stored
    axes = dict(stored["axes"])
    keys: dict[str, Any] = {"may_be_plain": True}
    if "encoding" not in axes:
        # Files that are not UTF-8 were read without one, and now need it.
        keys["ignored"] = ["encoding"]
    if "protocol" in axes:
        (protocol,) = axes.pop("protocol")
        keys["added"] = {"protocol": protocol}
    models = axes.get("model", [None])
    if None in models and any(axes.get("epsilon", ())) and axes.keys() & _BILSTM_SETTINGS:
        axes["model"] = list(dict.fromkeys(model or "bilstm" for model in models))
        keys["left_out"] = {"model": "bilstm"}
    return stored | {"axes": axes, "keys": keys}
