from support.agents import CodingAgent
from support.servers.model_server import ask

SCHEMA = {"type": "object", "required": ["ship"]}
TORN = 'A draft:\n```json\n{"ship": true}\n```\nBut the tests fail, so:\n{"ship": false}'
CLEAR = 'Sorry, here it is. {"ship": false}'


def test_a_model_that_gives_two_values_is_asked_again(stack, model):
    model.script = [TORN, CLEAR]
    assert stack.run(ask("judge", model.agent(stack), outputSchema=SCHEMA))["state"] == {"judge": {"ship": False}}
    assert "several different values" in model.calls[1].user_messages[-1]


def test_so_is_a_coding_agent(stack, tmp_path):
    agent = CodingAgent(stack, tmp_path, [["say", TORN]], [["say", CLEAR]])
    assert stack.run(ask("judge", agent.id, outputSchema=SCHEMA))["state"] == {"judge": {"ship": False}}
    assert "several different values" in agent.prompts[1]["text"]
