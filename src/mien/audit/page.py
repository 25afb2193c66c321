"""The audit's report: the tables and galleries that fill `page.html`."""

from collections.abc import Mapping, Sequence
from importlib.resources import files

import jinja2
import pandas as pd

from mien import report as html
from mien.audit.prompts import Script
from mien.audit.scenes import CONTROLS, ORIGINAL, Stage, swaps_background
from mien.audit.scoring import split
from mien.audit.verdicts import HEADLINES, Results, predictions_by_scene
from mien.batch.results_folder import without_folders

GALLERY_PAIRS = 12
# Each column's heading and format, where they are not its name and the report's usual one.
_COLUMNS = {
    **{name: (name, "{:.0%}") for name in ("answered", "accuracy", "chance", "flips")},
    "dataset": ("data set", ""),
    "control_flips": ("controls' flips", "{:.0%}"),
    "strict_accuracy": ("refusals wrong", "{:.0%}"),
    "macro_f1": ("macro-F1", "{:.2f}"),
    "collapse": ("collapse", "{:.2f}"),
    "excess": ("excess", "{:+.0%}"),
    "strict_accuracy_change": ("accuracy", "{:+.0%}"),
    "macro_f1_change": ("F1", "{:+.2f}"),
    "drop": ("drop", "{:+.2f}"),
    "p_holm": ("p (Holm)", ""),
}


def audit_page(
    results: Results, stages: Mapping[str, Stage], scripts: Mapping[str, Sequence[Script]]
) -> str:
    """The whole document."""
    source = (files("mien.audit") / "page.html").read_text(encoding="utf-8")
    tools = {"html": html, "split": split, "table": _table, "percent": "{:.0%}".format}
    tools |= {"matrix": _matrix, "flipped_pairs": _flipped_pairs, "headlines": HEADLINES}
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    filled = template.make_module(dict(tools, results=results, stages=stages, scripts=scripts))
    problems = html.callout(
        html.bullets(map(without_folders, results.problems[:50])), kind="warning"
    )
    return html.page(
        "The dog, or the background?",
        *(html.section(*part) for part in vars(filled)["sections"].items() if part[1].strip()),
        subtitle="; ".join(
            f"{name}: {len(stage.dataset.items)} pictures of {', '.join(stage.dataset.classes)}"
            for name, stage in stages.items()
        ),
        top=[problems] if results.problems else [],
    )


def _table(rows: pd.DataFrame, names: str, caption: str = "") -> html.Markup:
    """The named columns, each with its interval if it has one."""
    columns, formats = {}, {}
    for name in names.split():
        heading, form = _COLUMNS.get(name, (name.replace("_", " "), ""))
        columns[heading] = rows[name].astype(object) if name == "toward" else rows[name]
        if f"{name}_low" in rows:
            cells = rows[[name, f"{name}_low", f"{name}_high"]].astype(float)
            columns[heading] = cells.apply(_with_interval, axis=1, form=form)
        elif form:
            formats[heading] = form.format
    return html.table(pd.DataFrame(columns), caption=caption, formats=formats)


def _with_interval(cells: pd.Series, form: str) -> str | None:
    text = f"{form} ({form} to {form})" if cells.notna().all() else form
    return text.format(*cells) if pd.notna(cells.iloc[0]) else None


def _matrix(cells: pd.DataFrame) -> pd.DataFrame:
    counts = cells.pivot_table("count", "label", "prediction", aggfunc="sum", sort=False)
    return counts.reset_index(names="label \\ answer")


def _flipped_pairs(answers: pd.DataFrame, stage: Stage) -> list[html.Markup]:
    """An original beside a scene that flipped it, taking the scenes in turn and each file once."""
    given, items = predictions_by_scene(answers), {item.name: item for item in stage.dataset.items}
    differs = given.ne(given[ORIGINAL], axis=0)
    steady = ~differs.filter([ORIGINAL, *CONTROLS]).any(axis=1)
    flipped = (differs & given.notna()).loc[steady, list(filter(swaps_background, given))]
    turns = flipped.cumsum().where(flipped).T.stack().dropna().sort_values(kind="stable")
    return [
        html.gallery(
            html.image(picture, f"{shown}: {given.at[name, shown]}", longest_side=200)
            for shown, picture in stage.show(items[name], [ORIGINAL, scene])
        )
        for scene, name in turns.index[~turns.index.droplevel(0).duplicated()][:GALLERY_PAIRS]
    ]
