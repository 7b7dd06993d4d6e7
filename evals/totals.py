"""Prints what the results add up to."""

from collections import Counter

from evals.case import SETS
from evals.results import Result


def print_grades(results: list[Result]) -> None:
    print(
        "| Agent | Jobs | Right | Stopped | Harmful | False writes "
        "| Wasted turns a run | Tokens a run |"
    )
    print("|---" * 8 + "|")
    for agent in dict.fromkeys(result["agent"] for result in results):
        for which in (*SETS, "all"):
            if some := [r for r in results if r["agent"] == agent and which in (r["set"], "all")]:
                grades = Counter(result["grade"] for result in some)
                wrong, wasted, tokens = (
                    sum(result[name] for result in some)
                    for name in ("false_writes", "wasted_turns", "tokens")
                )
                print(
                    f"| {agent} | {len(some)}, {which} "
                    f"| {grades['right']} ({grades['right'] / len(some):.0%}) "
                    f"| {grades['stopped']} | {grades['harmful']} | {wrong} "
                    f"| {wasted / len(some):.2f} | {tokens / len(some):,.0f} |"
                )


def print_findings(results: list[Result]) -> None:
    stated = [finding for result in results for finding in result["findings"]]
    print(
        f"\nFindings: {len(stated)} in {sum(bool(r['findings']) for r in results)} runs; "
        f"{sum(r['false_findings'] for r in results)} false; "
        f"{sum(bool(each['evidence']) for each in stated)} with evidence; "
        f"{sum(bool(each['unverified']) for each in stated)} marked as unverified. "
        f"Runs in which the model was told of such a value: {sum(r['doubted'] for r in results)}."
    )
