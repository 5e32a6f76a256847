"""Everything public in the SDK and on the command line is documented, and stays in step."""

import ast
import inspect
import re
import textwrap

import pytest
import typer

import raftcast.client
from raftcast.cli.main import app
from raftcast.client import AsyncClient, Client

CLASSES = {name: getattr(raftcast.client, name) for name in raftcast.client.__all__}
MEMBERS = {
    f"{class_name}.{name}": member
    for class_name, kind in CLASSES.items()
    for name, member in inspect.getmembers(kind)
    if not name.startswith("_")
    and inspect.isfunction(function := getattr(member, "fget", member))
    and function.__module__.startswith("raftcast.")
}
# A constructor is documented on its class. Users construct only the clients.
CALLABLES = {"AsyncClient": AsyncClient, "Client": Client} | {
    name: member for name, member in MEMBERS.items() if callable(member)
}


def section(documented, heading):
    docstring = inspect.cleandoc(documented.__doc__ or "")
    match = re.search(rf"^{heading}:\n((?: {{4}}.*\n|\n)+)", docstring + "\n", re.MULTILINE)
    return textwrap.dedent(match[1]) if match else ""


def names_in(documented, heading):
    return re.findall(r"^(\w+): \S", section(documented, heading), re.MULTILINE)


def commands(name, command):
    yield name, command
    for word, each in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", each)


def test_every_public_class_method_and_property_has_a_docstring():
    assert [name for name, each in (CLASSES | MEMBERS).items() if not each.__doc__] == []


@pytest.mark.parametrize("name", CALLABLES)
def test_args_lists_exactly_the_parameters_in_order(name):
    parameters = [each for each in inspect.signature(CALLABLES[name]).parameters if each != "self"]
    assert names_in(CALLABLES[name], "Args") == parameters


def test_every_client_method_has_an_example_that_calls_it():
    assert [
        name
        for name, each in CALLABLES.items()
        if name.startswith(("AsyncClient", "Client"))
        and f"{name.rpartition('.')[2]}(" not in section(each, "Example")
    ] == []


@pytest.mark.parametrize(
    "name", [name for name in CALLABLES if section(CALLABLES[name], "Example")]
)
def test_an_example_compiles_and_its_client_calls_fit_their_signatures(name):
    example = section(CALLABLES[name], "Example")
    compile(example, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    for node in ast.walk(ast.parse(example)):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id="client"), attr=method)):
                keywords = dict.fromkeys(keyword.arg for keyword in node.keywords)
                inspect.signature(getattr(AsyncClient, method)).bind(None, *node.args, **keywords)


def test_every_argument_and_option_of_every_command_has_help():
    assert [
        f"{name} {parameter.opts[0]}"
        for name, command in commands("raftcast", typer.main.get_command(app))
        for parameter in command.params
        if not parameter.help
    ] == []
