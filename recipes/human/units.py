"""Train the action units on unit_labels.csv: writes units.onnx and evidence.toml.

About 8 minutes on one core; run it again to resume. It reads no face of the benchmark's splits.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import f1_score, roc_auc_score
from torch import Tensor, nn

from mien.models.human.units import EVIDENCE_FILE, NETWORK_FILE, PARTS
from mien.train.export import export_onnx
from mien.train.loop import fit
from recipes.human.common import recipe_parser
from recipes.human.ferplus import VOTES
from recipes.human.unit_faces import altered, ferplus, gather, read_labels, unlabelled
from recipes.human.unit_task import (
    NAMES,
    OUTPUTS,
    PART_OF,
    Faces,
    UnitNetwork,
    gated,
    known_loss,
    unit_task,
)

UNLABELLED = 7000
BATCH, TEACHER_STEPS, STEPS = 48, 600, 1600
LEAST_PRESENCE = 0.5
# A unit is given if it reaches all of these in validation.
FEWEST_PRESENT, LEAST_AUC, LEAST_F1 = 10, 0.9, 0.5
NEVER_LABELLED = {"AU11": "it cannot be told by eye from AU10 and AU12 in a still picture"}


def listed(cells: pd.Series, names: list[str]) -> np.ndarray:
    """(face, name): whether the face's cell has the name among its words."""
    return np.array([[name in cell.split() for name in names] for cell in cells])


def faces_of(table: pd.DataFrame, views: int, lfpw: Path, work: Path) -> Faces:
    """A unit is 0.5 where the labeller was unsure, and unknown where its part is covered."""
    seen = gather(table, views, lfpw, work)
    numbers = [name.removeprefix("AU").lstrip("0") for name in NAMES]
    units = listed(table.present, numbers) + 0.5 * listed(table.unsure, numbers)
    covered = seen["covered"] | listed(table.covered, list(PARTS))[:, None]
    units = np.where(covered[..., PART_OF], np.nan, units[:, None])
    # A drawn cover of the brows or the eyes may reach the other, and one of the mouth the nose.
    covered = np.where(seen["covered"][..., [1, 0, 2]] & ~covered, np.nan, covered)
    units[seen["presence"] < LEAST_PRESENCE] = np.nan
    all_votes, votes = ferplus()[1].votes, np.full((*units.shape[:2], len(VOTES)), np.nan)
    for row, face in enumerate(table.itertuples()):
        if face.source == "ferplus" and int(face.item) < len(all_votes):
            votes[row] = all_votes[int(face.item)] / all_votes[int(face.item)].sum()
    votes[seen["covered"].any(-1)] = np.nan
    return Faces(seen["cues"], *(part.astype(np.float32) for part in (units, covered, votes)))


@torch.no_grad()
def read(network: nn.Module, cues: np.ndarray) -> Tensor:
    """The network's (face, view, output) logits."""
    batches = torch.from_numpy(cues).split(256)
    return torch.cat([network(b.flatten(0, 1).float()).unflatten(0, b.shape[:2]) for b in batches])


def trained(sets: list[tuple[Faces, int]], steps: int, checkpoint: Path) -> nn.Module:
    torch.manual_seed(0)
    network = UnitNetwork(sets[0][0].cues[:, 1])
    return fit(unit_task(network, sets), steps, checkpoint)


def taught(labelled: Faces, others: Faces, checkpoint: Path) -> Faces:
    """`others`, labelled by a network that also sees how FER+'s raters voted."""

    def with_votes(faces: Faces) -> Faces:
        votes = np.sqrt(np.nan_to_num(faces.votes), dtype=np.float16)
        return faces._replace(cues=np.concatenate([faces.cues, votes], -1))

    teacher = trained([(with_votes(labelled), BATCH)], TEACHER_STEPS, checkpoint)
    units, covers, _ = read(teacher, with_votes(others).cues).mean(1).split(OUTPUTS, 1)
    covered = covers.sigmoid().numpy()[:, None].repeat(others.cues.shape[1], 1)
    is_read = np.isfinite(others.units) & (covered[..., PART_OF] < 0.5)
    chances = np.where(is_read, gated(units).numpy()[:, None], np.nan)
    return others._replace(units=chances, covered=np.full_like(covered, np.nan))


class Deployed(nn.Module):
    """Calibrated chances of the units, and of each part being in view."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network.requires_grad_(False)
        self.slope = nn.Parameter(torch.ones(len(NAMES)))
        self.offset = nn.Parameter(torch.zeros(len(NAMES)))

    def forward(self, cues: Tensor) -> tuple[Tensor, Tensor]:
        units, covers, _ = self.network(cues).split(OUTPUTS, 1)
        return gated(self.slope * units + self.offset), (-covers).sigmoid()

    def calibrate(self, cues: np.ndarray, truth: np.ndarray) -> None:
        """Platt's scaling, held near none where a unit is rare."""
        logits, truth = read(self.network, cues)[:, 0, : len(NAMES)], torch.from_numpy(truth[:, 0])
        optimiser = torch.optim.LBFGS(
            [self.slope, self.offset], line_search_fn="strong_wolfe", max_iter=100
        )

        def loss() -> Tensor:
            optimiser.zero_grad()
            total = len(truth) * known_loss(gated(self.slope * logits + self.offset), truth)
            total = total + 4 * (self.slope - 1).square().sum() + self.offset.square().sum()
            total.backward()
            return total

        optimiser.step(loss)
        # Chances of rare things fall short of a half, so one shift evens misses and false calls.
        shifts, is_judged = torch.linspace(-1, 1, 41), (truth == 0) | (truth == 1)
        with torch.no_grad():
            called = [gated(self.slope * logits + self.offset + by) > 0.5 for by in shifts]
            surplus = torch.stack([(each.float() - truth)[is_judged].sum() for each in called])
            self.offset += shifts[surplus.abs().argmin()]


def evidence(chances: np.ndarray, truth: np.ndarray, examples: int) -> tuple[bool, str]:
    """Whether validation shows that a unit works, and the figures or the reason."""
    judged = np.isin(truth, (0, 1))
    present, chances = truth[judged] == 1, chances[judged]
    if present.sum() < FEWEST_PRESENT:
        total = examples + present.sum()
        return False, f"plain to see in {total} of the labelled faces, too few to learn and check"
    auc, f1 = roc_auc_score(present, chances), f1_score(present, chances > 0.5)
    figures = (
        f"AUC {auc:.2f} and F1 {f1:.2f} on {judged.sum()} model-labelled validation faces, "
        f"{present.sum()} of them with it"
    )
    return bool(auc >= LEAST_AUC and f1 >= LEAST_F1), figures


def main():
    parser = recipe_parser(__doc__)
    parser.add_argument("lfpw", type=Path, help="LFPW's folder, which holds trainset")
    parser.add_argument("work", type=Path, help="a folder for cues and checkpoints")
    arguments = parser.parse_args()
    torch.set_flush_denormal(True)
    (work := arguments.work).mkdir(parents=True, exist_ok=True)
    labels = read_labels()
    held_out = labels[labels.split == "validation"]
    training, changed, validation, others = (
        faces_of(table, views, arguments.lfpw, work)
        for table, views in (
            (labels[labels.split == "train"], 8),
            (altered(labels[labels.split == "train"]), 2),
            (held_out, 4),
            (unlabelled(labels, UNLABELLED), 2),
        )
    )
    others = taught(training, others, work / "teacher.safetensors")
    sets = [(training, BATCH), (others, BATCH), (changed, BATCH // 5)]
    final = Deployed(trained(sets, STEPS, work / "student.safetensors"))
    at_random = (held_out.draw != "picked").to_numpy()
    final.calibrate(validation.cues[at_random, :1], validation.units[at_random])
    cues = torch.from_numpy(validation.cues[:, 0]).float()
    chances, lines = final(cues)[0].detach().numpy(), ["# From recipes/human/units.py."]
    for column, unit in enumerate(NAMES):
        examples = (training.units[:, 0, column] == 1).sum()
        given, why = evidence(chances[:, column], validation.units[:, 0, column], examples)
        if unit in NEVER_LABELLED:
            why = NEVER_LABELLED[unit]
        print(unit, "given" if given else "MISSING", why)
        lines += [f"\n[{unit}]", f"given = {json.dumps(given)}", f"why = {json.dumps(why)}"]
    (arguments.out / EVIDENCE_FILE).write_text("\n".join(lines) + "\n")
    export_onnx(final, cues[:1], arguments.out / NETWORK_FILE, ["units", "in_view"])


if __name__ == "__main__":
    main()
