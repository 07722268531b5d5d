"""DBOS on SQLite, inside this process. Its fan-out is a loop of steps, which is its quickest way."""

from pathlib import Path

from dbos import DBOS
from workloads import measure

DBOS(config={"name": "benchmark", "system_database_url": f"sqlite:///{Path.cwd()}/dbos.db", "log_level": "ERROR"})


@DBOS.step()
def add(x):
    return x + 1


@DBOS.workflow()
def chain(length):
    x = 0
    for _ in range(length):
        x = add(x)
    return x


@DBOS.workflow()
def fan_out(width):
    return sum(map(add, range(width)))


DBOS.launch()
try:
    measure("dbos", chain, fan_out)
finally:
    DBOS.destroy()
