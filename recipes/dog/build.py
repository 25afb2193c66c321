"""Build the dog's networks, stage by stage. Run a stage again to resume it.

Usage: python -m recipes.dog.build WORK [STAGE...] [--brief] [--new-teacher]
WORK holds the folders that data.toml lists, and receives the networks in WORK/dog. The detector and
the student go on from the bundled ones. --brief tries every stage on a few pictures, in minutes.
"""

import argparse
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import mien
from mien.core.files import pictures_in
from mien.media.video import read_frames
from mien.models.folders import BUNDLED, DETECTOR_FILE, LANDMARKS_FILE
from mien.train.detector_task import detector_batch, detector_loss
from mien.train.export import export_detector, export_landmarks, onnx_weights
from mien.train.landmark_task import landmark_task
from mien.train.loop import Task, fit
from mien.train.material import Example, Material, Pool, find_decoys, load_negative
from mien.train.networks import ConvolutionalNetwork, DetectorNetwork
from recipes.data import DATA
from recipes.dog import faces, presence, probes, sources, teacher, unlabelled
from recipes.dog.sources import DOG, STATES

STAGES = ("gather", "teach", "label", "sheets", "detector", "student", "presence")
STEPS = {"aspect": 600, "teacher": 3662, "profiles": 400, "detector": 3000, "student": 17000}
RENDERS = 1400
# Each pool's share of a batch. The rare states are drawn from pools of their own as well.
DETECTOR_MIX = {"dogflw": 0.15, "renders": 0.07, "clear": 0.4, "turned": 0.3, "frame": 0.08}
STUDENT_MIX = {"dogflw": 0.25, "renders": 0.04, "clear": 0.49, "turned": 0.11, "frame": 0.035}
STUDENT_MIX |= {"eyes_shut": 0.045, "tongue_on_lips": 0.035, "ears_back": 0.02}


class Build:
    def __init__(self, work, *, brief, new_teacher):
        self.work, self.out, self.new_teacher = work, work / "dog", new_teacher
        self.every = 100 if brief else 1
        self.steps = dict.fromkeys(STEPS, 2) if brief else STEPS

    @cached_property
    def entries(self):
        return [entry for entry in sources.labelled() if not entry.held_out][:: self.every]

    @cached_property
    def material(self):
        """People's labels, the renders, and what is no dog."""
        negatives = sources.negatives(self.work, self.every)
        clips = pd.read_csv(DATA / "dog_clips/SOURCES.tsv", sep="\t")
        names = clips.query("kind == 'other species' and split == 'tune'")["file"][:: self.every]
        frames = (f for name in names for f in read_frames(DATA / "dog_clips" / name, rate=3))
        animals = [frame.whole(400)[0] for frame in frames]
        animals += [load_negative(path) for path in pictures_in([self.work / "others"])]
        decoys = find_decoys(negatives + animals, mien.load_model().detector)
        renders = sources.renders(RENDERS // self.every, negatives)
        pools = [Pool(sources.labelled_examples(self.entries), 0.68), Pool(renders, 0.32)]
        return Material(DOG, pools, negatives, decoys, STATES)

    def _fit(self, stage, task):
        return fit(task, self.steps[stage], self.work / f"{stage}.safetensors")

    def first_teacher(self):
        if not self.new_teacher:
            return teacher.kept()
        photos = replace(self.material, pools=self.material.pools[:1])
        return self._fit("teacher", landmark_task(teacher.untrained(), photos))

    def second_teacher(self):
        """It learns profiles from the Labrador, and is a little less exact on other faces."""
        task = landmark_task(self.first_teacher(), self.material)
        return self._fit("profiles", replace(task, learning_rate=1.3e-3))

    def gather(self):
        unlabelled.gather(self.work, self.steps["aspect"], self.every)

    def teach(self):
        teacher.export_refiner(self.first_teacher(), self.out / "accurate" / LANDMARKS_FILE)
        self.second_teacher()

    def label(self):
        readers = map(teacher.Reader, (self.first_teacher(), self.second_teacher()))
        faces.label_all(self.work, *readers, self.every)

    def sheets(self):
        probes.draw_sheets(dict(np.load(self.work / "faces.npz")), self.work / "sheets")

    def mixed(self, mix, *, alone):
        """The material in those shares; `alone` keeps only pictures of one face."""
        found = dict(np.load(self.work / "faces.npz"))
        traits, origin = probes.traits(found), found["origin"]
        usable = ~probes.held_out(found) & (probes.known_labels(found)[:, 0] != 0)
        usable &= (origin != "dogflw") & (found["alone"] | (not alone))
        # The first teacher says nothing of visibility, and the second hedges.
        hedged = (1.4 * found["visibility"] - 0.2).clip(0, 1)
        seen = np.where(
            origin[:, None] == "clear", sources.photo_visibility(found["points"]), hedged
        )
        members = {name: origin == name for name in set(origin)}
        members |= dict(zip(STATES, (traits[:, 4:] > 0.55).T, strict=True))
        pools = {
            name: [
                Example(Path(found["path"][i]), found["points"][[i]], seen[[i]], traits[[i]])
                for i in np.flatnonzero(rows & usable)
            ]
            for name, rows in members.items()
        }
        row_of = {Path(path).stem: row for row, path in enumerate(found["path"])}
        pools["dogflw"] = [
            replace(example, traits=traits[[row_of[entry.path.stem]] * len(example.faces)])
            for entry, example in zip(self.entries, self.material.pools[0].examples, strict=True)
            if entry.path.stem in row_of
        ]
        pools["renders"] = self.material.pools[1].examples
        chosen = [Pool(pools[name], share) for name, share in mix.items() if pools.get(name)]
        return replace(self.material, pools=chosen)

    def detector(self):
        network = DetectorNetwork(mien.train.Recipe.detector_backbone, pretrained=False)
        network.load_state_dict(onnx_weights(BUNDLED / "dog" / DETECTOR_FILE), strict=False)
        draw = partial(detector_batch, self.mixed(DETECTOR_MIX, alone=True))
        trained = self._fit("detector", Task(network, draw, detector_loss, 1e-3))
        export_detector(trained, self.out / DETECTOR_FILE)

    def small_network(self, folder):
        sizes = len(DOG.points), len(STATES)
        network = ConvolutionalNetwork(mien.train.Recipe.backbone, *sizes, pretrained=False)
        network.load_state_dict(onnx_weights(folder / LANDMARKS_FILE), strict=False)
        return network.eval()

    def export(self, network):
        unseen = [entry for entry in sources.labelled() if entry.held_out][:: self.every]
        calibration = Material(DOG, [Pool(sources.labelled_examples(unseen))], states=STATES)
        export_landmarks(network, calibration, self.out / LANDMARKS_FILE)

    def student(self):
        material = self.mixed(STUDENT_MIX, alone=False)
        task = landmark_task(self.small_network(BUNDLED / "dog"), material)
        self.export(self._fit("student", replace(task, learning_rate=1.2e-3)))

    def presence(self):
        is_trained = (self.out / LANDMARKS_FILE).exists()
        network = self.small_network(self.out if is_trained else BUNDLED / "dog")
        photos, renders = (pool.examples for pool in self.material.pools)
        found = presence.found_dogs(pictures_in([self.work / "pictures"]), self.every)
        material = replace(self.material, pools=[Pool(photos, 0.2), Pool(renders, 0.04), *found])
        others = list({id(image): image for image, _ in material.decoys}.values())
        presence.refit(network, material, others, faces=9000 // self.every)
        self.export(network)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("stages", nargs="*", default=STAGES, metavar="|".join(STAGES))
    parser.add_argument("--brief", action="store_true")
    parser.add_argument(
        "--new-teacher", action="store_true", help="train it, not load the kept one"
    )
    arguments = parser.parse_args()
    torch.manual_seed(0)
    build = Build(arguments.work, brief=arguments.brief, new_teacher=arguments.new_teacher)
    for stage in arguments.stages:
        print(stage, flush=True)
        getattr(build, stage)()
