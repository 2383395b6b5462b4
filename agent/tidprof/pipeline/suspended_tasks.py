"""Finds the tasks that a program has suspended, by whichever runtime has them."""

from collections.abc import Iterator

from tidprof.address_space.program import Program
from tidprof.naming.address_names import AddressNames
from tidprof.naming.symbols import Symbols
from tidprof.profile.suspended import MAX_TASKS, Task
from tidprof.runtimes.go.goroutines import Goroutines, UnknownGoError


def read_tasks(program: Program, symbols: Symbols) -> list[Task]:
    """What keeps some from being read goes into the findings."""
    tasks = list(_tasks_of(program, symbols))
    if len(tasks) >= MAX_TASKS:
        symbols.findings.note(f"Process {program.pid} has more than the {MAX_TASKS:,} tasks shown.")
    return tasks


def _tasks_of(program: Program, symbols: Symbols) -> Iterator[Task]:
    regions = (program.region_at(m.start) for m in program.table.mappings if not m.is_anonymous)
    biases = {each.binary.module: each.bias for each in regions if each and each.binary}
    for reader in program.readers.values():
        yield from reader.suspended_tasks([module.elf for module in biases])
    names = AddressNames(program, symbols)
    for module, bias in biases.items():
        if table := module.go_table():
            try:
                yield from Goroutines(
                    program.pid, table, bias, program.memory, lambda at: names.name(at)[0]
                ).suspended()
            except UnknownGoError:
                symbols.findings.note(
                    f"The goroutines of process {program.pid} cannot be found, as its Go is not "
                    "known. If it serves /debug/pprof/goroutine, that shows them."
                )
