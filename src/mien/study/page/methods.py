"""A methods paragraph that says what this very run did, with its references."""

import platform
from collections.abc import Iterator
from importlib.metadata import version

import mien
from mien.measure.movement import MIN_STEPS
from mien.measure.series import MIN_CONFIDENCE
from mien.stats.mixed import MixedFit
from mien.stats.permutation import SHUFFLES
from mien.study.clip_signals import split_total
from mien.study.corrections import disclose
from mien.study.outcomes import BESIDE, PRIMARY
from mien.study.page.ethograms import event_methods
from mien.study.page.results import StudyResults, each_once

_MODELS = {
    "amount": "with a log link and a spread proportional to the mean",
    "rate": "to the counts, with a log link, the observed time as exposure, and overdispersion",
    "share": "with a logit link and overdispersion",
}
_REFERENCES = {
    "Breslow and Clayton 1993": "Breslow NE, Clayton DG (1993). Approximate inference in "
    "generalized linear mixed models. Journal of the American Statistical Association 88, 9-25.",
    "Freedman and Lane 1983": "Freedman D, Lane D (1983). A nonstochastic interpretation of "
    "reported significance levels. Journal of Business & Economic Statistics 1, 292-298.",
    "Holm 1979": "Holm S (1979). A simple sequentially rejective multiple test procedure. "
    "Scandinavian Journal of Statistics 6, 65-70.",
    "Kuznetsova et al. 2017": "Kuznetsova A, Brockhoff PB, Christensen RHB (2017). lmerTest "
    "package: tests in linear mixed effects models. Journal of Statistical Software 82(13), 1-26. "
    "doi:10.18637/jss.v082.i13",
    "Martvel, Eretová et al. 2025": "Martvel G, Eretová P, Přibylová L, et al. (2025). Continuous "
    "automated analysis of facial dynamics of brachycephalic and normocephalic dogs in different "
    "contexts. BMC Veterinary Research 21, 372. doi:10.1186/s12917-025-04839-0",
    "Martvel, Zamansky et al. 2025": "Martvel G, Zamansky A, Pedretti G, Canori C, Shimshoni I, "
    "Bremhorst A (2025). Dog facial landmarks detection and its applications for facial analysis. "
    "Scientific Reports 15, 21886.",
}


def methods(results: StudyResults) -> tuple[str, list[str]]:
    """The paragraph, and the references that it cites."""
    parts = (_measurement, _counting, _statistics, _prediction)
    text = " ".join(sentence for part in parts for sentence in part(results))
    return text, [reference for key, reference in _REFERENCES.items() if key in text]


def _measurement(results: StudyResults) -> Iterator[str]:
    used, measures = results.sample.included, results.sample.measures
    libraries = [f"{name} {version(name.lower())}" for name in ("NumPy", "SciPy", "pandas")]
    versions = ", ".join([f"Python {platform.python_version()}", *libraries])
    yield f"Faces were analysed with mien {mien.__version__} ({versions})."
    if used.empty:
        return
    yield f"They were tracked by {', '.join(sorted(set(used['tracker'])))}."
    if (used["scheme"] == "dog").any():
        yield "The 46 landmarks follow the DogFLW scheme (Martvel, Zamansky et al. 2025)."
    if any(measure.is_movement for measure in measures):
        rates = " to ".join(used["rate"].agg(["min", "max"]).map("{:.0f}".format).unique())
        has_depth = (used["alignment"] == "3-D").all()
        removed = "position, size, roll, yaw and pitch" if has_depth else "position, size and roll"
        yield from [
            f"Frames were analysed at {rates} Hz, and a value needed {MIN_STEPS} measured steps.",
            f"E is the landmarks' mean displacement after the head's {removed} are removed, as far "
            "as it stands out from the noise. Points that were hidden, doubtful or, in video, not "
            "confirmed by matching the pixels were left out; the whole face's E leaves out ears.",
            "D (Martvel, Eretová et al. 2025) removes the head's position only. For it, frames "
            f"with no face or a confidence under {MIN_CONFIDENCE} were masked, with a quarter of "
            "each gap's length (at least one frame) on both sides. Both measures are in percent of "
            "the distance between the outer eye corners per 1/25 s.",
        ]
    yield from event_methods(results.sample)
    means = [m for m in measures if not (m.is_movement or split_total(m.variable.column))]
    if signals := [measure.name for measure in means]:
        yield (
            f"For {', '.join(signals)}, a clip's value is the mean over its frames with a face "
            f"confidence of at least {MIN_CONFIDENCE}."
        )


def _counting(results: StudyResults) -> Iterator[str]:
    used, rows = results.sample.included, results.analysis.rows
    subjects = f", from {used['subject'].nunique()} subjects" if "subject" in used else ""
    yield from disclose(results.edits)
    yield f"Of {len(each_once(results.sample.clips))} clips, {len(used)} were used{subjects}."
    if len(rows) < len(used):
        yield (
            "Views of the same trial were averaged, weighted by their usable length, which left "
            f"{len(rows)} observations."
        )


def describe_model(fit: MixedFit) -> Iterator[str]:
    """Sentences that say what was fitted, and how."""
    if fit.family in _MODELS:
        yield (
            f"We fitted the {'mixed ' * bool(fit.formula.random)}model {fit.formula} "
            f"{_MODELS[fit.family]}, by {'marginal' if fit.marginal else 'penalised'} "
            "quasi-likelihood (Breslow and Clayton 1993)."
        )
    elif fit.formula.random:
        yield f"We fitted the linear mixed model {fit.formula}."
    else:
        yield f"With one value a subject, we fitted the linear model {fit.formula}."
    if fit.added:
        yield (
            f"The outcome was {'; '.join(map(str, fit.added))}. One event was counted in "
            "one clip of each such cell, so that ratios could be estimated."
        )
    if fit.simplified:
        yield f"The model was simplified: {fit.simplified}."
    if "Sampling" in fit.variances:
        yield "Part of a clip's residual variance fell with the time for which it was measured."
    yield (
        "Variances were estimated by REML, and tests are of type III with Satterthwaite's degrees "
        "of freedom, computed as in lmerTest (Kuznetsova et al. 2017)."
    )


def _prediction(results: StudyResults) -> Iterator[str]:
    for found in results.rows("prediction").itertuples():
        yield (
            f"A logistic regression predicted {found.factor} from "
            f"{', '.join(results.tables['importance']['feature'])}, in {found.folds} folds that "
            "kept each subject's clips together. Its balanced accuracy was tested by repeating all "
            f"of this with {found.permutations} shuffles of the labels that kept the design."
        )


def _statistics(results: StudyResults) -> Iterator[str]:
    fits = results.analysis.fits
    if not fits:
        return
    lead = results.shown[0]
    yield from describe_model(fits[lead])
    if lead.family == PRIMARY:
        companion = " and D_face is given beside it" * any(m.family == BESIDE for m in fits)
        yield f"{lead.name} was the primary outcome{companion}."
    families: dict[str, list[str]] = {}
    for measure in (m for m in fits if m.family not in (PRIMARY, BESIDE)):
        families.setdefault(measure.family, []).append(measure.name)
    over = "".join(f", and each term's tests over {', '.join(n)}" for n in families.values())
    checks = list(results.tables["checks"].query("agrees != ''")["check"].unique())
    yield f"Pairwise contrasts of marginal means were adjusted by Holm's method (Holm 1979){over}."
    if fits[lead].family in ("mean", "amount"):
        yield (
            "Effect sizes (d) are differences on the model's scale, divided by the square root of "
            "the summed variances."
        )
    if checks:
        shuffled = f"permutation of subjects ({SHUFFLES:,} shuffles; Freedman and Lane 1983)"
        named = "; ".join(checks).replace("permutation of subjects", shuffled)
        yield f"Main effects were tested again as follows: {named}."
