"""The real daemon on the simulated host, which a test drives by hand. No real time passes."""

from mcpslots_check.chaos.agent import Agent
from mcpslots_check.chaos.plan import Action, ClientPlan, Plan, ServerPlan
from mcpslots_check.chaos.rounds import play
from mcpslots_check.chaos.stage import Stage


def planned(actions, servers=(ServerPlan("x"),), clients=(ClientPlan("a", "x"),), **fields):  # noqa: B008
    actions = tuple(Action(*action) for action in actions)
    return Plan("test", tuple(servers), tuple(clients), actions, **fields)


def story(*arguments, **fields):
    """Play the actions, require every property, and return what happened, without the times."""
    scene = play(planned(*arguments, **fields))
    assert scene.violation is None, scene.violation
    end = next(first for _, sentence, first in scene.deeds if sentence == "the faults stop")
    return [text for _, text in scene.notes[:end]]


def errors(told):
    return [line.removeprefix("a gets an error for ") for line in told if "an error" in line]


def later(time):
    return time, "status"


def staged(*arguments, **fields):
    """A daemon without judges, and a function that makes an HTTP request of it."""
    stage = Stage(planned([], *arguments, **fields))
    return stage, Agent(stage.machine, stage.service).request


def open_session(request):
    return request("POST", "/session", '{"sessionScope":"thread"}').json()["sessionId"]
