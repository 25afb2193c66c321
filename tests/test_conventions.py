import ast
import inspect
import re
import subprocess
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

import mien
from mien.cli import COMMANDS

SOURCE = Path(mien.__file__).parent
LAYERS = [
    *("core", "media", "io", "measure", "signals", "behaviour", "models", "tracking", "simulate"),
    *("stats", "plot", "report", "batch", "study", "evaluate", "train", "audit", "review"),
    *("cli", "__main__"),
]
PACKAGES = ["mien", *sorted(f"mien.{stub.parent.name}" for stub in SOURCE.glob("*/__init__.pyi"))]
TOO_SLOW_TO_RUN = {"train_model"}  # its example is shown, and tests/train runs it
HEAVY = {"numpy", "pandas", "xarray", "cv2", "av", "onnxruntime", "torch", "matplotlib", "scipy"}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path}: a relative import would escape these checks"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def run_python(code):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout


def test_every_folder_is_a_layer():
    present = {path.relative_to(SOURCE).parts[0] for path in SOURCE.rglob("*.py")}
    assert present - {"__init__.py", "__main__.py"} <= set(LAYERS)


def test_imports_point_only_up_the_layers():
    wrong = []
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"}:
        own = LAYERS.index(path.relative_to(SOURCE).parts[0].removesuffix(".py"))
        used = {name.split(".")[1] for name in imported_by(path) if name.startswith("mien.")}
        wrong += [(path.name, layer) for layer in used & set(LAYERS) if LAYERS.index(layer) > own]
    assert not wrong


def test_help_loads_nothing_heavy_and_changes_no_environment():
    output = run_python(
        "import contextlib, os, sys\n"
        "before = dict(os.environ)\n"
        "import mien.cli\n"
        "for command in mien.cli.COMMANDS:\n"
        "    with contextlib.suppress(SystemExit): mien.cli.main([command, '--help'])\n"
        f"print('RESULT', sorted(sys.modules.keys() & {HEAVY}), before == os.environ)"
    )
    assert output.count("usage:") == len(COMMANDS)
    assert output.splitlines()[-1] == "RESULT [] True"


def test_the_main_job_needs_no_extra(dog_clip, tmp_path):
    extras = {"torch", "timm", "onnx", "ai_edge_litert", "distributed", "openai", "sleap_io"}
    output = run_python(
        f"import sys, mien.cli; sys.modules.update(dict.fromkeys({extras}))\n"
        f"status = mien.cli.main(['run', {str(dog_clip[0])!r}, '--out', {str(tmp_path)!r}])\n"
        "print(status)"
    )
    assert output.splitlines()[-1] == "0"


@pytest.mark.parametrize("name", PACKAGES)
def test_public_names_load_and_no_submodule_hides_one(name):
    package = import_module(name)
    submodules = {path.stem for path in Path(package.__file__).parent.iterdir()}
    for public in package.__all__:
        assert not (callable(getattr(package, public)) and public in submodules), public


@pytest.mark.parametrize("name", PACKAGES)
def test_public_functions_document_each_argument_and_show_an_example(name):
    package, lacking = import_module(name), []
    for public in package.__all__:
        exported = getattr(package, public)
        text = inspect.cleandoc(exported.__doc__ or "")
        wanted = {"a docstring": r"\S"}
        if inspect.isfunction(exported):
            arguments = inspect.signature(exported).parameters
            wanted |= {argument: rf"^    \**{argument}: " for argument in arguments}
            runs = "" if public in TOO_SLOW_TO_RUN else r"(?!.*\+SKIP)"
            wanted |= {"an example": rf"^    (>>>|\.\.\.) .*\b{public}\({runs}"}
        lacking += [
            (public, part) for part, pattern in wanted.items() if not re.search(pattern, text, re.M)
        ]
    assert not lacking


def test_no_class_name_is_defined_twice():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in SOURCE.rglob("*.py"))
    names = Counter(
        node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_nothing_is_unpickled():
    unsafe = re.compile(
        r"pickle\.loads?\(|torch\.load\(|joblib\.load|allow_pickle=True|read_pickle"
    )
    assert not [
        p.name for p in SOURCE.rglob("*.py") if unsafe.search(p.read_text(encoding="utf-8"))
    ]


def test_bundled_weights_stay_small():
    def megabytes(species):
        files = (SOURCE / "models/weights" / species).rglob("*.*")
        return sum(path.stat().st_size for path in files) / 1e6

    assert 1 < megabytes("dog") <= 40
    assert megabytes("human") <= 5
