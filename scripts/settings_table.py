"""Print the table of settings for docs/commands.md."""

from collections import Counter

from workbench.methods.parameters import format_value
from workbench.methods.registry import METHODS
from workbench.recognition.recipe import SETTINGS


def format_defaults(name, specs):
    """Return the most common default, followed by those of the methods that differ."""
    defaults = {spec.title: format_value(spec.parameters[name].default) for spec in specs}
    if not defaults:
        return format_value(SETTINGS[name].default)
    common = Counter(defaults.values()).most_common(1)[0][0]
    exceptions = [f"{title}: {value}" for title, value in defaults.items() if value != common]
    return "; ".join([common, *exceptions])


print("| Flag | Methods | Default | Values | Meaning |\n|---|---|---|---|---|")
for name, setting in SETTINGS.items():
    specs = [spec for spec in METHODS.values() if name in spec.parameters]
    methods = ", ".join(spec.title for spec in specs) if 0 < len(specs) < len(METHODS) else "all"
    flag = name.replace("_", "-")
    values = setting.describe_values().removeprefix("one of ")
    if setting.kind is bool:
        values = f"off with `--no-{flag}`"
    print(
        f"| `--{flag}` | {methods} | {format_defaults(name, specs)} | {values} | {setting.help} |"
    )
