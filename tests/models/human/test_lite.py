import zipfile

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from mien.models.human import downloads
from mien.models.human.lite import LiteNetwork
from mien.models.human.mesh import SIZE, TEXTURES


def test_the_rearranged_mesh_network_gives_the_numbers_of_its_makers_file(portrait):
    task, name = downloads.weights_path(downloads.MESH), "face_landmarks_detector"
    picture = cv2.resize(portrait, (SIZE, SIZE))
    with zipfile.ZipFile(task) as archive:
        plain = Interpreter(
            model_content=archive.read(f"{name}.tflite"),
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            experimental_preserve_all_tensors=True,
        )
    plain.allocate_tensors()
    plain.set_tensor(0, picture[None] / np.float32(255))
    plain.invoke()
    indices = [*(output["index"] for output in plain.get_output_details()[:2]), *TEXTURES.values()]
    outputs = LiteNetwork(task, name, list(TEXTURES.values()))(picture, 1 / 255)
    assert [output.shape[1:] for output in outputs[2:]] == [(32, 32, 64), (16, 16, 128)]
    for output, index in zip(outputs, indices, strict=True):
        np.testing.assert_allclose(output, plain.get_tensor(index), atol=5e-3)
