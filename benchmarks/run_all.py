"""Rerun every measurement that the docs quote. Scripts that train or fit a model are left out.

Usage: python benchmarks/run_all.py [NAME...]
Peers need environments of their own; see human_speed.py and toolbox_common.py.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from common import DOGFLW

SCRIPTS = [
    *("accuracy", "dog_outputs", "real_clips", "identity", "steadiness", "steadiness_clips"),
    "steadiness_people",
    *("tracking_speed", "commands", "long_video", "bad_days", "paper_study", "null_studies"),
    *("large_study", "filming_confounds", "power_check", "review_speed", "events"),
    *("human_accuracy", "human_or_animal", "human_emotions", "human_speed"),
    *("toolbox_agreement", "toolbox_speed", "toolbox_files", "audit_parser", "audit_smolvlm"),
]

with tempfile.TemporaryDirectory() as out:
    calls = {name: [Path(__file__).with_name(f"{name}.py")] for name in SCRIPTS}
    calls["audit_smolvlm"].append(Path(out, "audit"))
    for name in ("steadiness", "steadiness_clips"):
        calls[name] += ["test", Path(out, name)]
    photos = DOGFLW / "photos_test.json"
    calls["robustness"] = ["-m", "mien", "robustness", photos, "--limit", "30", "--out", out]
    failed = []
    for name in sys.argv[1:] or calls:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, *calls[name]], check=False).returncode:
            failed.append(name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
