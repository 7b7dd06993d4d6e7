"""What a model is sent of a conversation."""

from hypothesis import given
from hypothesis import strategies as st

from matins.definitions.config import Model
from matins.definitions.prices import Usage
from matins_worker.model.conversation import Conversation, Turn
from matins_worker.model.replies import Reply, estimate_tokens

OWN, OTHER = (Model(name=name, base_url="http://127.0.0.1/v1") for name in ("own", "other"))
RESULTS = st.lists(st.text().map(lambda text: text * 40), max_size=5)
CALLS = st.lists(st.tuples(st.sampled_from([OWN, OTHER]), st.none() | st.integers(1, 500)))


def turn(result):
    call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    message = {"role": "assistant", "content": None, "tool_calls": [call], "reasoning": "Hm."}
    reply = Reply(name="own", identity=OWN.identity, message=message, usage=Usage())
    return Turn(reply, [{"role": "tool", "tool_call_id": "c", "content": result}])


def conversation(results):
    return Conversation([{"role": "user", "content": "Look."}], [{}], [*map(turn, results)])


@given(RESULTS, CALLS)
def test_a_request_owes_nothing_to_earlier_ones(results, calls):
    ongoing = conversation(results)

    for model, room in calls:
        kept, fresh = (
            each.trimmed(model.identity, room or 10**9) for each in (ongoing, conversation(results))
        )

        body = {"messages": kept.messages(model.identity), "tools": kept.tools}
        assert body["messages"] == fresh.messages(model.identity)
        assert kept.tokens(model.identity) == estimate_tokens(body)
