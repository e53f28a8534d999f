"""A section for each command, from what its `--help` says."""

import typer

from gateway.cli import build_app
from gateway.config.entries import TABLES
from tests.docs.reference.markdown import names, table

COMMON = ("--url", "--json")  # the page describes each once


def make():
    commands = typer.main.get_command(build_app()).commands
    sections = {}
    for name, command in sorted(commands.items()):
        for action, leaf in getattr(command, "commands", {"": command}).items():
            shared = name in TABLES and all(action in commands[kind].commands for kind in TABLES)
            shared = shared and _options(leaf) == _options(commands["plans"].commands[action])
            title = f"{'KIND' if shared else name} {action}".strip()
            sections[title] = _section(title, leaf)
    return "\n".join(section for _, section in sorted(sections.items()))


def _section(title, command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    usage = " ".join(["tallygate", title, *map(_usage, arguments)])
    if any("--json" in each.opts for each in command.params):
        usage += " [--json]"
    rows = [(f"`{_name(each)}`", each.help) for each in arguments if each.help]
    rows += _options(command)
    summary = f"## {title}\n\n`{usage}`\n\n{' '.join(command.help.split())}\n"
    return f"{summary}\n{table(('Argument or option', 'Meaning'), rows)}" if rows else summary


def _options(command):
    return [
        (names([_spelling(each)]), _meaning(each))
        for each in command.params
        if each.param_type_name == "option" and not each.hidden and each.opts[0] not in COMMON
    ]


def _name(parameter):
    return (parameter.metavar or parameter.name.upper()).strip("[].")


def _usage(argument):
    text = _name(argument) + ("..." if argument.nargs == -1 else "")
    return text if argument.required else f"[{text}]"


def _spelling(option):
    flags = ", ".join(option.opts + option.secondary_opts)
    return flags if option.is_flag else f"{flags} {option.metavar or 'VALUE'}"


def _meaning(option):
    assert option.help, f"{option.opts[0]} needs a help text"
    if option.required:
        return f"{option.help} It is required."
    if option.is_flag or option.default in (None, "", [], ()) or not option.show_default:
        return option.help
    return f"{option.help} Default: `{option.default}`."
