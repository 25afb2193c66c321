import os
import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of public test data, which is not part of the project."""
    folder = Path(os.environ.get("MIEN_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        problem = f"no test data in {folder}; set MIEN_TEST_DATA"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(problem)
    return folder


@pytest.fixture(autouse=True)
def parquet_needs_its_extra(request):
    """Skips the cases of any test whose parameter is "parquet"."""
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    if any(isinstance(value, str) and value == "parquet" for value in parameters.values()):
        pytest.importorskip("pyarrow", reason="Parquet needs the formats extra")


@pytest.fixture(scope="session")
def paper_clips(shared, tmp_path_factory):
    """The dynamics paper's 230 landmark files, unpacked."""
    folder = tmp_path_factory.mktemp("paper")
    with tarfile.open(shared / "data/study/landmarks.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "landmarks"


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    from mien.batch.runner import use_one_thread

    use_one_thread()


@pytest.fixture(scope="session")
def dog_clip(tmp_path_factory):
    """A one-second synthetic clip with a swinging left ear, and its true landmarks."""
    from mien.simulate.portraits import Motion, render_clip

    path = tmp_path_factory.mktemp("clip") / "rex.mp4"
    return path, render_clip(path, motion=Motion(left_ear=0.1), seconds=1.0)
