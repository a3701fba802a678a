"""The folder's format. `format-1` is a recording: a snapshot that every later Oarlock must load.

It is step 7 of `programs/recorded.py`, run with no agent. Record a new format beside it.
"""

import json
import shutil
from pathlib import Path

import pytest

from oarlock.agent.library.keeping.manifest import FORMAT

pytestmark = pytest.mark.xdist_group("keep")

RECORDINGS = sorted(Path(__file__).parent.glob("format-*"))
RECORDED = {"script": "recorded.py", "ranks": 2, "agent": False}
PLAIN_PYTORCH = """
import glob, sys, torch
(snapshot,) = glob.glob(sys.argv[1] + "/*/step-*")
own, shared = (
    torch.load(glob.glob(f"{snapshot}/{name}.pt")[0], weights_only=True)
    for name in ("rank-0", "shared-*")
)
model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
weights = {**shared["state"]["model"], **own["state"]["model"]}
model.load_state_dict({name.partition(".")[2]: each for name, each in weights.items()})
torch.optim.Adam(model.parameters()).load_state_dict(shared["state"]["optimizer"])
print("format", own["format"], "step", own["step"], "batches", int(model[1].num_batches_tracked))
"""


def outline(folder):
    (snapshot,) = folder.glob("*/step-*")
    manifest = json.loads((snapshot / "manifest.json").read_text())
    files = sorted(path.name.partition("-")[0] for path in snapshot.iterdir())
    return files, sorted(manifest), manifest["identity"], manifest["format"]


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.name)
def test_a_recorded_snapshot_resumes(group, tmp_path, recording):
    shutil.copytree(recording, tmp_path / "kept")

    log = group(**RECORDED).run(str(tmp_path / "kept"), "9").log

    assert "resuming at step 7, from the folder" in log
    assert log.count("batches 9, Adam's step 9, epoch 2") == 2 and "oarlock: the" not in log


def test_todays_format_is_recorded_and_loads_in_plain_pytorch(group, tmp_path):
    group(**RECORDED).run(str(tmp_path / "kept"), "7")
    (script := tmp_path / "plain.py").write_text(PLAIN_PYTORCH)

    log = group(script=script, ranks=1, agent=False).run(str(tmp_path / "kept")).log

    assert log == f"format {FORMAT} step 7 batches 7\n"
    assert outline(tmp_path / "kept") == outline(Path(__file__).with_name(f"format-{FORMAT}"))
