"""A comparison's request.json.

Each run's folder is named by a key of its settings. So where a step changes the settings, it also
says how the keys differ from them, and the runs are still found.
"""

from typing import Any

REQUEST_VERSION = 3
# With ε, any of these chose the Bi-LSTM in version 1.
_BILSTM_SETTINGS = {
    *("hidden", "char_filters", "char_dimension", "table_dimension", "initial_input_scale"),
    *("head_rate_factor", "word_dropout", "memory"),
}


def upgrade_request(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["version"] < 2:
        stored = _from_version_1(stored)
    if stored["version"] < 3:
        stored = _from_version_2(stored)
    return stored


def _from_version_1(stored: dict[str, Any]) -> dict[str, Any]:
    """It could have a plan file's `protocol`, and had plain digests in its keys."""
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


def _from_version_2(stored: dict[str, Any]) -> dict[str, Any]:
    """It had no stand-ins, and with nothing else to compare it set public against hashed.

    Its runs that are yet to begin get none either, since they may share a row with finished ones.
    """
    axes, keys = dict(stored["axes"]), dict(stored["keys"])
    varies = any(len(values) > 1 for name, values in axes.items() if name != "seed")
    is_alone = stored["alone"] or "site_tests" in stored["sources"]
    has_encoder = any(axes.get("encoder", ()))
    if not (varies or is_alone or has_encoder or axes.keys() & {"vocab", "preset"}):
        needs_a_table = axes.get("model") in (["linear"], ["combined"])
        axes = {"vocab": ["hybrid" if needs_a_table else "public", "hashed"], **axes}
    if "stand_ins" not in axes:
        axes["stand_ins"] = ["off"]
        keys["left_out"] = {**keys.get("left_out", {}), "stand_ins": "off"}
    return stored | {"axes": axes, "keys": keys, "measure": False}
