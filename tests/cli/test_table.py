from oarlock.cli.table import TablePrinter


def test_a_cell_is_plain_text_on_one_line(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    message = "[bold]list[0][/bold] :smile: " + "long " * 50 + "end"
    TablePrinter().print(
        [{"PHASE": "Failed", "MESSAGE": f"\x1b[2J{message}\n"}, {"PHASE": "Running", "MESSAGE": ""}]
    )
    assert capsys.readouterr().out == f"PHASE    MESSAGE\nFailed   {message}\nRunning\n"


def test_later_rows_line_up_under_the_headings(capsys):
    table = TablePrinter(PHASE=10)
    table.print([{"NAME": "pretrain", "PHASE": "Created", "AGE": "1s"}])
    table.print([{"NAME": "a", "PHASE": "Restarting", "AGE": "2s"}])
    assert capsys.readouterr().out.splitlines() == [
        "NAME      PHASE       AGE",
        "pretrain  Created     1s",
        "a         Restarting  2s",
    ]


def test_wide_characters_keep_the_columns_straight(capsys):
    TablePrinter().print([{"FOLDER": "訓練訓練", "AGE": "1s"}])
    assert capsys.readouterr().out == "FOLDER    AGE\n訓練訓練  1s\n"
