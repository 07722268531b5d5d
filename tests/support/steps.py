"""Short ways to write steps."""


def step(name, body_key, settings=None, **fields):
    return {"id": name, "bodyKey": body_key, "with": settings or {}, **fields}


def put(name, value, **fields):
    """Writes `value` under the step's own name."""
    return step(name, "pipeline.set", {"value": value}, **{"outputKey": name, **fields})


def fail(name, message="boom", **fields):
    return step(name, "pipeline.fail", {"message": message}, **fields)


def script(name, text, parse="text", **fields):
    return step(name, "pipeline.bashScript", {"script": text, "parse": parse}, **{"outputKey": name, **fields})


def gate(name="ask", settings=None, **fields):
    return step(name, "human.gate", {"prompt": "Go on?", **(settings or {})}, **{"outputKey": name, **fields})


def each(name, items, *steps, **fields):
    return {"id": name, "kind": "forEach", "items": items, "steps": list(steps), "outputKey": name, **fields}


def for_each(items, one_step, **fields):
    """The same step, run once for each item."""
    return {**one_step, "kind": "forEach", "items": items, **fields}


def statuses(run):
    return {name: about["status"] for name, about in run["steps"].items()}
