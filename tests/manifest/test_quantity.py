from decimal import Decimal

import pytest

from oarlock.model.quantity import format_quantity, parse_quantity


@pytest.mark.parametrize(
    ("written", "amount", "spelling"),
    [
        ("5k", 5000, "5000"),
        (1.5, "1.5", "1500m"),
        (0.1, "0.1", "100m"),
        ("65536Mi", 64 * 2**30, "64Gi"),
        ("1.5Gi", 3 * 2**29, "1536Mi"),
        ("2e9", 2 * 10**9, "2G"),
        ("1E", 10**18, "1E"),
        (2048, 2048, "2048"),
        ("-250u", "-0.00025", "-250u"),
        (1e-10, "1e-10", "1n"),
        ("0", 0, "0"),
    ],
)
def test_a_quantity_is_read_exactly_and_spelled_plainly(written, amount, spelling):
    assert parse_quantity(written) == Decimal(amount)
    assert format_quantity(Decimal(amount)) == spelling


@pytest.mark.parametrize("bad", ["", "4GB", "1K", "1 Gi", "1e", "1e9999999", True, float("nan")])
def test_what_is_no_quantity_is_refused(bad):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity(bad)
