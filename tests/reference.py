"""Prints docs/reference.md from the commands' help."""

from splitcli.cli.app import build_command
from splitcli.cli.usage import HELP


def reference():
    commands, rows = build_command().commands, {}
    lines = ["# Command reference", "", "Generated from the help by `make reference`."]
    for name, (about, *examples) in HELP.items():
        paths, *options = commands[name].params
        lines += [
            "",
            f"## {name}",
            "",
            about,
            "",
            f"`splitcli {name} {paths.metavar}`: {paths.help}",
        ]
        lines += ["", "```sh", *(f"splitcli {example}" for example in examples), "```"]
        for option in (option for option in options if not option.hidden):
            flags = ", ".join([*option.opts, *option.secondary_opts])
            spelled = f"{flags} {option.metavar or ''}".strip()
            rows.setdefault(option.rich_help_panel, {}).setdefault(
                (spelled, option.help), []
            ).append(name)
    lines += ["", "## Options"]
    for panel, options in rows.items():
        lines += ["", f"### {panel}", "", "| Option | Meaning | Commands |", "|---|---|---|"]
        lines += [
            f"| `{flag}` | {meaning} | {', '.join(names)} |"
            for (flag, meaning), names in options.items()
        ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
