"""Prints docs/reference.md from the commands' help."""

from splitcli.cli.app import build_command


def examples_of(command):
    return command.help.partition("\b\n")[2].partition("\n\n")[0].splitlines()


def reference():
    rows = {}
    lines = ["# Command reference", "", "Generated from the help by `make reference`."]
    for name, command in build_command().commands.items():
        paths, *options = command.params
        lines += ["", f"## {name}", "", command.short_help]
        lines += ["", f"`splitcli {name} {paths.metavar}`: {paths.help}"]
        lines += ["", "```sh", *examples_of(command), "```"]
        for option in (option for option in options if not option.hidden):
            flags = ", ".join([*option.opts, *option.secondary_opts])
            spelled = f"{flags} {option.metavar or ''}".strip()
            panel = rows.setdefault(option.rich_help_panel, {})
            panel.setdefault((spelled, option.help), []).append(name)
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
