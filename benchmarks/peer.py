"""anomalib's side of the comparisons. It runs in anomalib's own environment, without superad.

It reads one JSON request a line, and answers each with one line.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

sys.modules["openvino.tools.ovc"] = None  # Importing OpenVINO's converter sends a usage event.

import numpy as np  # noqa: E402
import openvino  # noqa: E402
import torch  # noqa: E402
from anomalib.data.utils import read_image  # noqa: E402
from anomalib.models import AnomalyDINO, Patchcore  # noqa: E402
from torch.nn.functional import interpolate  # noqa: E402


class Peer:
    def fit(self, name, images, side=None, coreset=0.02):
        kind = {"PatchCore": Patchcore, "AnomalyDINO": AnomalyDINO}[name]
        self.transform = kind.configure_pre_processor(side and (side, side)).transform
        self.model, self.compiled = kind().model.train(), None
        for path in images:
            self.model(self.transform(read_image(path, as_tensor=True))[None])
        if name == "PatchCore":
            self.model.subsample_embedding(coreset)
        else:
            self.model.fit()
        self.model.eval()

    def predict(self, image, output):
        batch = self.transform(read_image(image, as_tensor=True))[None]
        if self.compiled:
            score, anomaly_map = self.compiled(batch.numpy()).to_tuple()[:2]
        else:
            found = self.model(batch)
            score, anomaly_map = found.pred_score.numpy(), found.anomaly_map.numpy()
        np.save(output, anomaly_map[0, 0])
        return score.item()

    def convert(self, side):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "peer.onnx")
            torch.onnx.export(self.model, torch.zeros(1, 3, side, side), path, dynamo=False)
            self.compiled = openvino.Core().compile_model(path, "CPU")

    def time(self, image, engine):
        """From the file to a score, a map and a mask at the image's size."""
        started = time.perf_counter()
        pixels = read_image(image, as_tensor=True)
        batch = self.transform(pixels)[None]
        if engine == "torch":
            small = self.model(batch).anomaly_map
        else:
            small = torch.from_numpy(self.compiled(batch.numpy())[1])
        (interpolate(small, pixels.shape[1:], mode="bilinear") > 0.2).numpy()
        return time.perf_counter() - started


if __name__ == "__main__":
    answers, sys.stdout, peer = sys.stdout, sys.stderr, Peer()
    with torch.no_grad():
        for line in sys.stdin:
            action, *arguments = json.loads(line)
            print(json.dumps(getattr(peer, action)(*arguments)), file=answers, flush=True)
