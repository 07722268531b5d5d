from stepwell import body


@body("test.usesThings", secrets=lambda settings: [settings["connection"]])
def uses_things(agentId: str, agentIds: list[str], key: str, connection: str) -> None:
    pass
