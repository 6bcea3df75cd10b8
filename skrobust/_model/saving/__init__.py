"""The saved form: a format version, the parameters, and the model as plain data.

An older format is migrated one version at a time, from plain data to plain data. So a
migration never changes once it is released, and no other code knows an old format.
"""

from collections.abc import Mapping
from typing import Any

from skrobust._model.fitted import FittedModel
from skrobust._model.saving import format_1, format_2
from skrobust._model.saving.schema import from_plain, to_plain

FORMAT_VERSION = 3
_VERSION_KEY = "_format_version"


def stamped(state: Mapping[str, Any]) -> dict[str, Any]:
    return {**state, _VERSION_KEY: FORMAT_VERSION}


def unstamped(state: Mapping[str, Any]) -> tuple[int, dict[str, Any]]:
    """Return a state's format, and the rest of it."""
    rest = dict(state)
    if (version := rest.pop(_VERSION_KEY)) > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, and this version of skrobust "
            f"reads formats up to {FORMAT_VERSION}. Upgrade skrobust."
        )
    return version, rest


def saved(attributes: Mapping[str, Any], model: FittedModel | None) -> dict[str, Any]:
    """Return the state of an estimator that has these attributes beside its model."""
    return stamped({**attributes, "_model": to_plain(model)})


def loaded(
    state: Mapping[str, Any], owner: str
) -> tuple[dict[str, Any], FittedModel | None]:
    """Undo `saved`, from any format. `owner` names the estimator's class."""
    version, attributes = unstamped(state)
    if version == 1:
        attributes = format_1.migrate(attributes, owner)
    if (plain := attributes.pop("_model")) is not None and version <= 2:
        plain = format_2.migrate(plain)
    return attributes, from_plain(plain)
