import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesound.protocol.resend import ResendRequest
from edgesound.protocol.signing import Reply, Request, sign_message, verify_message
from support.event_logs import read_released_messages

KEY = b"k" * 32  # signed the released messages
RELEASED = dict(read_released_messages())


@pytest.mark.parametrize(("kind", "message_type"), [("down/settings", Request), ("reply", Reply)])
def test_sign_message_reproduces_released_messages(kind, message_type):
    topic = f"edgesound/oak-07/{kind}"
    message = verify_message(KEY, topic, RELEASED[topic].encode(), message_type)
    assert sign_message(KEY, topic, message) == RELEASED[topic]


def test_parse_resend_request_round_trips_the_released_message():
    payload = RELEASED["edgesound/oak-07/down/resend"]
    assert ResendRequest.model_validate_json(payload).model_dump_json() == payload


@given(st.text(max_size=50))
def test_verify_message_requires_the_same_key_topic_and_body(text):
    request = Request(id=1, log="aa", counter=1, text=text)
    payload = sign_message(KEY, "a", request).encode()
    assert verify_message(KEY, "a", payload, Request) == request
    fields = json.loads(payload)
    altered_payload = json.dumps(fields | {"body": fields["body"] + " "}).encode()
    for arguments in ((b"x" * 64, "a", payload), (KEY, "b", payload), (KEY, "a", altered_payload)):
        with pytest.raises(ValueError, match="signature"):
            verify_message(*arguments, Request)
