"""Which numbers and identifiers pass, and which piece of a result is shown."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matins.db.execution.steps import NewStep
from matins.findings import Stated
from matins_worker.findings.excerpts import Excerpts, start_of
from matins_worker.findings.verification import Facts

RESULT = {
    "volumes": [
        {"name": "pvc-media", "percent_full": 96.48, "free_bytes": 3_779_571_220},
        {"name": "pvc-12", "used": 465, "size": 500},
    ],
    "rows": [{"id": f"r{n}x", "state": "bad" if n < 17 else "good"} for n in range(23)],
    "log": "2027-03-01T02:07:44Z host db-1.example.com took 7260 s\nsaw 1,234,567 rows at /var/log",
    "error_rate": 0.0731,
    "table": {"name": "orders", "column": "email"},
}


@pytest.mark.parametrize(
    "summary",
    [
        "pvc-media is 96.48% full; about 96%, or 96.5 percent.",
        "It has 3.8 GB, 3.5GiB or 3,779,571,220 bytes left.",
        "pvc-12 is 93% full, with 35 left.",
        "17 of 23 rows are bad, 6 are good; 17/23. Both of 2 volumes, the 3rd time.",
        "db-1.example.com took 2 hours, or 121 minutes, at 02:07 on 2027-03-01.",
        "1234567 rows, 1.2 million or about 1,200,000, in /var/log.",
        "The error_rate is 7.3%, with 5xx errors and/or I/O, e.g. at p99.",
        "orders.email is empty.",
        "卷pvc-media已用96%。",
    ],
)
def test_counts_rounding_and_units_pass(summary):
    assert Facts([RESULT], 1).unverified(summary) == []


@pytest.mark.parametrize(
    ("summary", "marked"),
    [
        ("pvc-media is 98% full.", ["98%"]),
        ("pvc-1 and pvc-123 are full.", ["pvc-1", "pvc-123"]),
        ("19 rows are bad since 2027-04-19.", ["19", "2027-04-19"]),
        (
            "See ticket OPS-4411, db-2.example.com and /var/lib.",
            ["OPS-4411", "db-2.example.com", "/var/lib"],
        ),
        ("It has 5.2 GB left, and took 45 minutes.", ["5.2", "45"]),
        ("backup_job failed with error 1045.", ["backup_job", "1045"]),
    ],
)
def test_what_is_invented_is_marked(summary, marked):
    assert Facts([RESULT], 1).unverified(summary) == marked


@given(st.floats(0, 1e12), st.integers(0, 4))
def test_any_number_passes_however_it_is_rounded(number, decimals):
    assert Facts([{"n": number}], 1).unverified(f"It is {number:,.{decimals}f}.") == []


def excerpt(subject, result, summary="", arguments=None):
    read = NewStep(kind="read", name="look", arguments=arguments, result=result)
    return Excerpts([read]).of(Stated(subject, "warning", summary))


def test_the_excerpt_is_the_record_or_the_line_that_has_the_subject():
    assert excerpt("PVC-12", RESULT) == '{"name": "pvc-12", "used": 465, "size": 500}'
    assert excerpt("/var/log", RESULT) == "saw 1,234,567 rows at /var/log"
    assert excerpt("db", {"db": {"up": False}, "api": {"up": True}}) == '{"db": {"up": false}}'
    assert excerpt("db", "db started\ndb is out of memory", "No memory.") == "db is out of memory"
    assert excerpt("db", {"up": 0}, arguments={"of": "db"}) == '{"of": "db"} → {"up": 0}'
    assert excerpt("pvc-1", RESULT) is None


def test_the_excerpt_of_a_long_line_is_short_and_has_the_subject():
    shown = excerpt("needle", "hay " * 500 + "needle " + "hay " * 500)

    assert ("needle" in shown, len(shown) <= 202, shown[0], shown[-1]) == (True, True, "…", "…")


def test_a_field_that_is_named_like_a_secret_is_masked():
    for shown in (
        excerpt("db", {"name": "db", "password": "hunter2"}),
        excerpt("db", {"api_key": "hunter2"}, arguments={"of": "db", "token": "hunter2"}),
    ):
        assert ("db" in shown, "hunter2" in shown) == (True, False)


@pytest.mark.parametrize("item", [7, [], {}, "", {"a": [1]}])
def test_only_the_start_of_a_large_result_is_looked_at(item):
    assert 100 < len(start_of({"rows": [item] * 100_000}, 2000)["rows"]) <= 1000
