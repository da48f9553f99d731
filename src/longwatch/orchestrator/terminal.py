"""The live pane, and the only code that types into it. It looks again before every key."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from longwatch.claude import menus
from longwatch.claude import screen as screens
from longwatch.claude.keybindings import RELOADING, KeyAction, Keybindings
from longwatch.claude.screen import Screen, View
from longwatch.clock import wait_for
from longwatch.host.tmux import Pane, Tmux

NO_SCREEN = Screen(View.UNKNOWN, "")
TYPING = timedelta(seconds=2)  # a person whose last key is this recent is in mid-sentence
READING = timedelta(minutes=2)  # a view is left open this long after a person's last key


def read(tmux: Tmux, pane: Pane, captured: str | None = None) -> Screen:
    screen = screens.read(tmux.capture(pane) if captured is None else captured)
    if screen.may_be_a_tall_box:
        whole = screens.read(tmux.capture(pane, history=200))
        return whole if whole.draft else screen
    return screen


@dataclass
class Terminal:
    """``pane`` and ``screen`` are as last seen, which may be later than the observation."""

    _tmux: Tmux
    _read_bindings: Callable[[], Keybindings] = Keybindings
    pane: Pane | None = None
    screen: Screen = NO_SCREEN

    def read_pane(self) -> None:
        if pane := self.pane:
            panes, captured = self._tmux.panes_and_screen(pane.id)
            self.pane = next((one for one in panes if one.id == pane.id), pane)
            self.screen = read(self._tmux, self.pane, captured)

    def read_screen(self) -> Screen:
        if self.pane:
            self.screen = read(self._tmux, self.pane)
        return self.screen

    def has_key_for(self, action: KeyAction) -> bool:
        return bool(self._read_bindings().keys_for(action))

    def type_line(self, words: str) -> bool:
        """Paste into a box that is seen empty, and submit once the words are seen in it."""
        keys = self._bindings().keys_for(KeyAction.SUBMIT)
        if not self.pane or not keys or not self.read_screen().is_empty_prompt:
            return False
        self._tmux.paste(self.pane, words)
        if not wait_for(lambda: self.read_screen().holds(words), 2, every=0.001):
            return False
        self._tmux.press(self.pane, keys)
        return True

    def do(self, action: KeyAction) -> bool:
        """By whichever key does that for this user."""
        keys = self._bindings().keys_for(action)
        if action is KeyAction.INTERRUPT and keys == "Escape" and self.screen.in_vim_mode:
            # The first only leaves the mode. Two that arrive together are read as one key.
            if not self._press(keys):
                return False
            before = self.screen
            wait_for(lambda: not self.read_screen().in_vim_mode, 2, every=0.05)
            if self.screen.in_vim_mode or _target(self.screen) != _target(before):
                return False
        return self._press(keys)

    def pick(self, digit: str) -> bool:
        """A dialog's option: by its number or, where that key is rebound, by going down to it."""
        if self._bindings().leaves_alone(digit):
            return self._press(digit)
        dialog = self.screen.dialog
        for _ in range(menus.MOST_OPTIONS):
            if menus.without_cursor(self.screen.dialog) != menus.without_cursor(dialog):
                return False
            if menus.under_cursor(self.screen.dialog) == digit:
                return self.do(KeyAction.ACCEPT)
            if not self.changes_dialog(lambda: self.do(KeyAction.NEXT_OPTION)):
                return False
        return False

    def changes_dialog(self, act: Callable[[], bool]) -> bool:
        """Act, and wait until the dialog shows it."""
        before = self.screen.dialog
        return act() and wait_for(lambda: self.read_screen().dialog != before, 2)

    def _press(self, keys: str | None) -> bool:
        """Unless they would now go to something else: there they could approve a tool."""
        before = _target(self.screen)
        if not self.pane or not keys or _target(self.read_screen()) != before:
            return False
        self._tmux.press(self.pane, keys)
        return True

    def _bindings(self) -> Keybindings:
        """Once the CLI has had time to read a change, since until then it goes by the old ones."""
        wait_for(lambda: not self._read_bindings().is_changing, RELOADING, every=0.1)
        return self._read_bindings()

    def leave_copy_mode(self) -> None:
        if self.pane and self.pane.in_mode:
            self._tmux.leave_mode(self.pane)


def _target(screen: Screen) -> tuple[View, str]:
    """What a key would act on."""
    is_dialog = screen.view in (View.DIALOG, View.UNKNOWN)
    return screen.view, screen.dialog if is_dialog else screen.draft
