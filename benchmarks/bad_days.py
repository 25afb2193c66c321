"""Interrupt `mien run` at random, rerun it, and compare with an undisturbed run (Unix only).

A full disk is a limit on file size, which makes writes fail part-way. Last, the same study runs on
a two-worker Dask cluster on loopback, one of whose workers is killed.
"""

import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mien
from mien.simulate.portraits import Motion, render_clip


def start(folder, out, *options, largest_file=resource.RLIM_INFINITY):
    return subprocess.Popen(
        [sys.executable, "-m", "mien", "run", folder / "clips", "--out", folder / out, *options],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file,) * 2),
    )


def contents(folder):
    """Every file, hidden ones too. Tracks are compared as data, and the rest byte for byte."""
    return {
        path.relative_to(folder): repr(mien.read(path).to_dict())
        if path.suffix == ".nc"
        else path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def verdict(run, out, expected):
    errors = run.communicate()[1]
    found = contents(out)
    differing = [
        str(name)
        for name in found.keys() | expected.keys()
        if found.get(name) != expected.get(name)
    ]
    return f"DIFFERENT {differing} {errors}" if differing or run.returncode else "same"


def disturb(folder, out, kind, options, seconds, rng):
    if kind == "full disk":
        return start(
            folder, out, *options, largest_file=rng.randrange(1000, 120_000)
        ).communicate()[1]
    run = start(folder, out, *options)
    time.sleep(rng.uniform(0.2, 0.95) * seconds)
    if run.poll() is None:
        os.killpg(run.pid, signal.SIGINT) if kind == "Ctrl-C" else run.kill()
    return run.communicate()[1]


def on_cluster(folder, expected):
    from distributed import Client, LocalCluster

    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        workers = client.run(os.getpid)
        run = start(folder, "cluster", "--scheduler", cluster.scheduler_address)
        while run.poll() is None and not list(folder.glob("cluster/tracks/*.nc")):
            time.sleep(0.05)
        busy = max(workers, key=lambda worker: len(client.processing()[worker]))
        os.kill(workers[busy], signal.SIGKILL)
        return verdict(run, folder / "cluster", expected)


def main(trials=20):
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for seed in range(4):
            render_clip(folder / f"clips/{seed}.mp4", motion=Motion(seed=seed), seconds=0.6)
        started = time.perf_counter()
        start(folder, "calm").communicate()
        seconds, expected = time.perf_counter() - started, contents(folder / "calm")
        for trial in range(int(trials)):
            kind, out = ("kill -9", "Ctrl-C", "full disk")[trial % 3], f"trial{trial}"
            options = ["--jobs", "2"] if trial % 4 == 3 else []
            errors = disturb(folder, out, kind, options, seconds, rng)
            result = verdict(start(folder, out), folder / out, expected)
            print(
                kind, *options, result, "(traceback shown)" * (b"Traceback" in errors), flush=True
            )
        print("cluster with a killed worker:", on_cluster(folder, expected))


if __name__ == "__main__":
    main(*sys.argv[1:])
