from gateway.core.warnings import WarningCode, Warnings

DROPPED = WarningCode.PARAMETER_DROPPED


def test_what_both_a_request_and_its_calls_dropped_is_named_once():
    request, call = Warnings(), Warnings()
    request.add(DROPPED, "the hosted tool web_search")
    call.add(DROPPED, "client_metadata")
    call.add(DROPPED, "the hosted tool web_search")

    request.update(call.details)
    request.update(call.details)

    assert request.details == {DROPPED: "the hosted tool web_search, client_metadata"}
