from rich.console import Console

from oarlock.cli.live import MAX_ROWS, replica_table
from oarlock.model.observation import Exit, Pod, Stage
from oarlock.model.replica import Replica


def test_a_thousand_replicas_take_a_row_for_each_state_and_fit_80_columns():
    def pod(index):
        stage = Stage.FAILED if index == 7 else Stage.RUNNING if index % 2 else Stage.PENDING
        return Pod("", "", Replica("worker", index), stage=stage, exit=Exit(1))

    console = Console(width=80, color_system=None)
    with console.capture() as captured:
        console.print(replica_table({"worker": 1000}, list(map(pod, range(1000))), {}, MAX_ROWS))
    rows = captured.get().splitlines()
    assert [row.split()[:4] for row in rows] == [
        ["1", "replica", "Failed", "worker-7"],
        ["500", "replicas", "Waiting", "worker-0,"],
        ["499", "replicas", "Running", "worker-1,"],
    ]
    assert max(map(len, rows)) <= 80
