"""`mien power`: a run stores its primary model, and a later command plans a study from it."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from mien.batch.results_folder import claimed, write_results
from mien.core.errors import UsageError, blaming
from mien.io.tables import csv_bytes
from mien.plot.power import power_figure
from mien.report import svg_of
from mien.stats.formula import Variable
from mien.stats.mixed import MixedFit, mixed_model
from mien.stats.power import PowerCurves, simulate_power

MODEL, FOLDER = "stats/model.json", "power"
_OPTIONS = ("centre", "family", "exposure", "add_random")


def stored_model(fit: MixedFit) -> bytes:
    """What `mixed_model` was asked, and the columns that it used, as the content of `MODEL`."""
    asked = fit.refit.keywords
    stored = {"formula": asked["formula"].text(_quoted), **{key: asked[key] for key in _OPTIONS}}
    stored["levels"] = {v.column: p.levels for v, p in fit.layout.predictors.items() if p.levels}
    stored["columns"] = {name: column.tolist() for name, column in fit.columns.items()}
    return json.dumps(stored).encode()


def _quoted(variable: Variable) -> str:
    text = f"{variable.transform}(`{variable.column}`)" if variable.transform else None
    text = text or f"`{variable.column}`"
    return f"scale({text})" if variable.scaled else text


def plan_study(results: str | Path, term: str | None = None, **options: Any) -> PowerCurves:
    """The subjects and clips that a study like this pilot needs, as `mien power` finds them.

    Writes power.svg, needed.csv and curves.csv to the folder `power` inside `results`.

    Args:
        results: The folder that `mien run` wrote. Its primary outcome's model is the pilot.
        term: The term to plan for; by default `condition`, or else the first.
        **options: Those of `mien.stats.simulate_power`, such as `effect`, `clips` and `target`.

    Returns:
        What `mien.stats.simulate_power` returns.

    Examples:
        `plan_study("results", effect="20%").needed` takes some seconds. It needs a finished run:

        >>> plan_study("nowhere")  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        mien.core.errors.UsageError: nowhere: holds no fitted model ...
    """
    path = Path(results, MODEL)
    if not path.is_file():
        raise UsageError(
            f"{results}: holds no fitted model ({MODEL}). Give the --out folder of a mien run that "
            "tested something; for an older folder, run that again first"
        )
    with blaming(path, "not a model that mien run stored"):
        stored = json.loads(path.read_bytes())
        table = pd.DataFrame(stored["columns"])
        table = table.astype({k: pd.CategoricalDtype(v) for k, v in stored["levels"].items()})
        pilot = mixed_model(table, stored["formula"], **{key: stored[key] for key in _OPTIONS})
    with claimed(out := Path(results, FOLDER)):
        found = simulate_power(pilot, term, **options)
        files = {f"{name}.csv": csv_bytes(getattr(found, name)) for name in ("needed", "curves")}
        found.notes.extend(write_results(out, files | {"power.svg": svg_of(power_figure(found))}))
    return found
