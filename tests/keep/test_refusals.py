"""What cannot be kept rightly is refused by the first step, and unusual state comes back whole."""

import textwrap

import pytest

pytestmark = pytest.mark.xdist_group("keep")

START = """
import collections, os, random, signal, numpy, torch, oarlock
from torch import nn
torch.manual_seed(0)
model = nn.Linear(4, 4)
optimizer = torch.optim.Adam(model.parameters())
things, loader = [model, optimizer], range(10)
def also(step): pass
def check(): pass
"""
LOOP = """
for step, _ in oarlock.keep(*things, loader=loader).steps(6):
    print("step", step)
    if step == int(os.environ.get("DIE_AT", -1)):
        os.kill(os.getpid(), 9)
    model(torch.ones(4, dtype=model.weight.dtype)).sum().backward()
    optimizer.step()
    also(step)
check()
print("done")
"""


@pytest.fixture
def script(group, tmp_path):
    def make(setup, **options):
        (path := tmp_path / "train.py").write_text(START + textwrap.dedent(setup) + LOOP)
        return group(script=path, **{"ranks": 1, **options})

    return make


REFUSED = {
    "scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)": "has a scheduler (StepLR) that",
    "scaler = torch.amp.GradScaler('cpu')": "has a GradScaler that",
    "average = torch.optim.swa_utils.AveragedModel(model)": "has an AveragedModel that",
    "things = [model]": "has an optimizer (Adam) that",
    "things = [optimizer]": "trains a parameter of no module",
    "things.append(3)": "argument 3 of oarlock.keep is a int",
    "things.append(torch.utils.data.DataLoader([1]))": "Write loader=",
    "things.append({'when': object()})": "values.when is a object",
    "things.append(late := {}); also = lambda _: late.update(f=print)": "values.f is a builtin",
    "loader = torch.utils.data.DataLoader([1], num_workers=1, persistent_workers=True)": "persist",
}


@pytest.mark.parametrize("setup", REFUSED)
def test_it_is_refused_by_the_first_step(script, setup):
    log = script(setup).run().log

    assert "CannotKeep: " in log and REFUSED[setup] in log
    assert "step 1" not in log


def test_a_model_must_be_passed_with_its_ddp(script):
    setup = (
        "torch.distributed.init_process_group(); ddp = nn.parallel.DistributedDataParallel(model)"
    )

    assert "has a DistributedDataParallel around the model" in script(setup, ranks=2).run().log


UNUSUAL = {
    "values of every type": """
        def values(n):
            return {
                "plain": [n, None, True, "é", 2**80, float("inf"), (1, {2}), b"", b"ab"],
                1: collections.Counter(a=n), (1, 2): collections.deque([n], 3),
                "numpy": [numpy.float32(n), numpy.arange(6).reshape(2, 3).T * n],
                "torch": [torch.int8, torch.Size([n]), torch.device("cpu"), torch.zeros(0, 2)],
                "tensors": [torch.tensor(n > 0), torch.arange(9000.0).bfloat16()[1:] * n],
                "sparse": torch.eye(3).to_sparse() * n,
            }
        things.append(kept := values(0))
        also = lambda step: step == 1 and kept.update(values(7))
        def check(): assert repr(kept) == repr(values(7)), kept
    """,
    "generators": """
        made = lambda: [random.Random(1), numpy.random.default_rng(1), torch.Generator()]
        draw = lambda g: (g[0].gauss(0, 1), g[1].random(), torch.rand(1, generator=g[2]).item())
        things += (generators := made())
        also = lambda _: draw(generators)
        def check():
            fresh = made()
            assert draw(generators) == [draw(fresh) for _ in range(7)][-1]
    """,
    "a mask that is infinite, and a buffer that no state_dict has": """
        model.register_buffer("mask", torch.full([3], -torch.inf))
        model.register_buffer("count", torch.zeros(1), persistent=False)
        also = lambda _: model.count.add_(1)
        def check(): assert model.count == 6
    """,
    "a master copy of weights, and a memory format": """
        model.bfloat16()
        image = torch.rand(2, 3, 4, 5).to(memory_format=torch.channels_last)
        also = lambda step: step == 0 and optimizer.state[model.weight].update(master=image)
        def check():
            master = optimizer.state[model.weight]["master"]
            assert master.equal(image) and master.stride() == image.stride()
    """,
    "a layer that was frozen on the way": """
        also = lambda step: step == 1 and model.eval().bias.requires_grad_(False)
        def check(): assert not (model.training or model.bias.requires_grad)
    """,
    "schedulers within a scheduler": """
        from torch.optim.lr_scheduler import *
        parts = [LinearLR(optimizer), MultiStepLR(optimizer, [1, 3])]
        things.append(scheduler := SequentialLR(optimizer, parts, [2]))
        also = lambda _: scheduler.step()
        def check(): assert round(optimizer.param_groups[0]["lr"], 9) == 1e-5
    """,
}


@pytest.mark.parametrize("setup", UNUSUAL.values(), ids=UNUSUAL)
@pytest.mark.parametrize("agent", [True, False], ids=["memory", "folder"])
def test_it_comes_back_as_it_was(script, setup, agent):
    job = script(setup, agent=agent)
    if not agent:
        path = job.folder.parent / "train.py"
        path.write_text(path.read_text().replace("loader=loader", "loader=loader, folder='kept'"))

    log = job.run(DIE_AT=4).run().log

    assert "resuming at step 4" in log and "done" in log, log


def test_the_scripts_own_handler_runs_once_the_step_is_kept(script):
    setup = """
        signal.signal(signal.SIGTERM, lambda *_: (print("handled", flush=True), os._exit(3)))
        also = lambda step: step == 2 and os.kill(os.getpid(), signal.SIGTERM)
    """
    job = script(setup, OARLOCK_KEEP_EVERY="nan").run()

    assert job.log.endswith("step 2\noarlock: told to stop, and kept step 3\nhandled\n")
    assert job.codes == {0: 3}
