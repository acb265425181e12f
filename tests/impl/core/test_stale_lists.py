"""When the catalog's answers are not trusted, and when a fresh process's are not final."""

import pytest

from tests.support.hub import GREETED, TOOLS, Stage

CAPABILITIES = {"tools": {"listChanged": True}, "resources": {}}
CHANGED = "notifications/tools/list_changed"


@pytest.fixture
def stage():
    stage = Stage()
    stage.answers |= {
        "initialize": {"result": GREETED | {"capabilities": CAPABILITIES}},
        "resources/list": {"result": {"resources": []}},
        "resources/templates/list": {"result": {"resourceTemplates": []}},
        "tools/call": {"result": {}},
    }
    return stage


def offer(stage, tools):
    stage.answers["tools/list"] = {"result": {"tools": tools}}


def listed(stage):
    return stage.client().ask("tools/list")["result"]["tools"]


def test_a_stored_list_is_served_for_a_day(stage):
    stage.client().leave()
    offer(stage, TOOLS[:1])
    stage.wait(24 * 3600 - 1)
    assert listed(stage) == TOOLS and stage.running == []
    stage.wait(1)
    client = stage.client()
    assert client.ask("tools/list")["result"]["tools"] == TOOLS[:1]


def test_an_empty_list_of_tools_is_never_served(stage):
    offer(stage, [])
    stage.client().leave()
    stage.wait(60)
    offer(stage, TOOLS)
    assert listed(stage) == TOOLS


def test_tools_that_a_write_has_changed_are_listed_afresh_for_the_next_client(stage):
    writer = stage.client()
    writer.call("write")
    offer(stage, [*TOOLS, {"name": "unlocked"}])
    stage.started[0].says(method=CHANGED)
    writer.leave()
    assert listed(stage)[-1] == {"name": "unlocked"}


def test_resources_are_listed_afresh_after_a_write_and_tools_are_not(stage):
    writer = stage.client()
    writer.call("write")
    writer.leave()
    stage.answers["resources/list"] = saved = {"result": {"resources": [{"uri": "note:1"}]}}
    assert listed(stage) == TOOLS and stage.running == []
    assert stage.client().ask("resources/list")["result"] == saved["result"]


@pytest.mark.parametrize("comes_late", [True, False])
def test_a_call_waits_up_to_5_seconds_for_a_known_tool_that_a_fresh_process_lacks(
    stage, comes_late
):
    client = stage.client()
    stage.wait(300)
    offer(stage, TOOLS[1:])
    client.call("read")
    stage.wait(4)
    process = stage.started[1]
    assert process.got("tools/call") == []
    if comes_late:
        offer(stage, TOOLS)
        process.says(method=CHANGED)
    else:
        stage.wait(1)
    assert len(process.got("tools/call")) == 1 and client.got(CHANGED)
    client.leave()
    stage.wait(60)
    assert listed(stage) == (TOOLS if comes_late else TOOLS[1:]) and stage.running == []
