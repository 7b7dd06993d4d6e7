"""Plays the model for the starter's release job. Its first plan invents a module."""

import json

from matins.testing import call, finish

REQUIREMENT = {"ticket": "SHOP-7", "text": "Let customers pay with gift cards."}


def release_script(request):
    prompt = request.prompt
    if "Say what this requirement" in prompt:
        return json.dumps({"summary": "Gift cards.", "criteria": ["A card lowers the total."]})
    if "Break the requirement" in prompt:
        modules = ["payments", "search", "checkout" if "do not exist" in prompt else "wallet"]
        tasks = [{"id": m, "module": m, "title": f"Change {m}.", "after": []} for m in modules]
        tasks[2]["after"] = ["payments"]
        return finish("no-op", "Three tasks.", {"tasks": tasks})
    if "Do your item" in prompt:
        change = "Fix the discount." if "test_total_with_discount" in prompt else "Take cards."
        return [call("propose_change", change=change), finish("acted", change)][request.turn]
    return json.dumps({"concerns": ["Refunds are untested."]})
