"""What the user has added to Claude Code (hooks, status line, plugins, memory), and any clash."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from longwatch.claude.install import Claude
from longwatch.host.files import Json

NO_AUTO_MEMORY = "CLAUDE_CODE_DISABLE_AUTO_MEMORY"


@dataclass
class Layers:
    active: list[str] = field(default_factory=list)
    clashes: list[str] = field(default_factory=list)


def status_line(claude: Claude, folder: Path) -> Json:
    found = _last(claude.users_settings(folder), "statusLine")
    return found[1] if found and isinstance(found[1], dict) else {}


def survey(claude: Claude, folder: Path) -> Layers:
    settings, layers = claude.users_settings(folder), Layers()
    if events := sorted({event for file in settings.values() for event in file.get("hooks") or {}}):
        layers.active.append(f"hooks on {', '.join(events)}")
    if status_line(claude, folder):
        layers.active.append("a status line")
    if (off := _last(settings, "disableAllHooks")) and off[1]:
        layers.clashes.append(
            f"disableAllHooks in {off[0]} switches off your hooks, your plugins' and Longwatch's, "
            "and with them the context watchdog; remove it."
        )
    plugins = _plugins(settings, layers)
    _memory(
        claude, settings, layers, has_claude_mem=any(p.startswith("claude-mem@") for p in plugins)
    )
    return layers


def _plugins(settings: Mapping[Path, Json], layers: Layers) -> list[str]:
    enabled_in: dict[str, Path] = {}
    for path, file in settings.items():
        for name, enabled in (file.get("enabledPlugins") or {}).items():
            if enabled:
                enabled_in[name] = path
            elif earlier := enabled_in.pop(name, None):
                layers.clashes.append(
                    f"{path} switches off the plugin {name}, which {earlier} enables; "
                    "remove one of the two."
                )
    layers.active += [
        f"plugin {name}" + " (off in Longwatch's agents)" * name.startswith("telegram@")
        for name in enabled_in
    ]
    return list(enabled_in)


def _memory(
    claude: Claude, settings: Mapping[Path, Json], layers: Layers, *, has_claude_mem: bool
) -> None:
    variable = _last(
        {path: file.get("env") or {} for path, file in settings.items()}, NO_AUTO_MEMORY
    )
    place, value = variable or ("agent.env", claude.env.get(NO_AUTO_MEMORY, ""))
    setting = _last(settings, "autoMemoryEnabled")
    if str(value).lower() in ("1", "true", "yes", "on"):
        switch = f"{NO_AUTO_MEMORY} in {place}"
    elif setting and setting[1] is False:
        switch = f"autoMemoryEnabled in {setting[0]}"
    else:
        layers.active.append("auto-memory")
        return
    # Its installer sets the variable, and its uninstaller leaves it behind.
    if has_claude_mem or variable:
        culprit = (
            "as claude-mem's installer does" if has_claude_mem else "which a plugin may have left"
        )
        layers.clashes.append(
            f"Auto-memory is switched off by {switch}, {culprit}; remove it to have it back."
        )


def _last(settings: Mapping[Path, Json], key: str) -> tuple[Path, Any] | None:
    found = [(path, file[key]) for path, file in settings.items() if key in file]
    return found[-1] if found else None
