"""What each key does."""

import os
from dataclasses import dataclass

from tidprof.cli.top.view import View
from tidprof.cli.top.window import Snapshot
from tidprof.errors import TidprofError
from tidprof.files.destination import Destination
from tidprof.files.endings import STDOUT, generated_name, renderer_for
from tidprof.profile.frame_options import FrameOptions
from tidprof.profile.model import Profile
from tidprof.profile.text import printable
from tidprof.targets.launch import sudo_caller

HELP = "q quit  tab table  enter callers  esc back  s sort  / filter  p pause  w save"
_FILTER, _SAVE = "filter: ", "save as: "
# The longest path that Linux takes.
_MAX_TYPED = 4096
# In rows and in pages.
_MOVES = {
    "up": (-1, 0),
    "k": (-1, 0),
    "down": (1, 0),
    "j": (1, 0),
    "page up": (0, -1),
    "page down": (0, 1),
    "home": (-(1 << 30), 0),
    "end": (1 << 30, 0),
}


@dataclass(slots=True)
class Prompt:
    """A line of text that the user is typing."""

    label: str
    text: str
    # What enter means while nothing has been typed.
    default: str = ""


class Controls:
    """Changes the view as keys are pressed and new snapshots come."""

    def __init__(self, snapshot: Snapshot, frames: FrameOptions) -> None:
        self.view = View(snapshot, frames)
        self._latest = snapshot
        self._is_paused = False
        self.prompt: Prompt | None = None
        # Shown in place of the help, until the next key.
        self.message = ""
        self.saved: list[str] = []
        self.wants_to_quit = False

    @property
    def is_held(self) -> bool:
        """What is saved is what was on the screen when the user asked."""
        return self._is_paused or (self.prompt is not None and self.prompt.label == _SAVE)

    def offer(self, snapshot: Snapshot) -> None:
        self._latest = snapshot
        if not self.is_held:
            self.view.show(snapshot)

    def press(self, keys: list[str]) -> None:
        for key in keys:
            self.message = ""
            if self.prompt is not None:
                self._type(self.prompt, key)
            else:
                self._command(key)
            # A move among functions changes no row, and a typed file name none either.
            is_move = key in _MOVES and self.view.focus is self.view.functions and not self.prompt
            if not (is_move or (self.prompt and self.prompt.label == _SAVE)):
                self.view.show(self.view.snapshot if self.is_held else self._latest)

    def _command(self, key: str) -> None:
        view = self.view
        if key in _MOVES:
            view.focus.move(*_MOVES[key])
        elif key == "tab":
            view.switch_focus()
        elif key in ("enter", "right"):
            view.enter()
        elif key in ("escape", "left", "backspace"):
            view.back()
        elif key == "s":
            view.focus.sort_by_next()
        elif key == "/":
            self.prompt = Prompt(_FILTER, view.focus.filter)
        elif key in ("p", " "):
            self._is_paused = not self._is_paused
        elif key == "a":
            view.switch_frames()
        elif key == "w":
            self.prompt = Prompt(_SAVE, "", generated_name())
        elif key == "q":
            self.wants_to_quit = True

    def _type(self, prompt: Prompt, key: str) -> None:
        if key == "backspace":
            prompt.text = prompt.text[:-1]
        elif key in ("clear", "escape"):
            prompt.text = ""
        elif len(key) == 1 and len(prompt.text) < _MAX_TYPED:
            prompt.text += key
        if key in ("enter", "escape"):
            self.prompt = None
        if prompt.label == _FILTER:
            self.view.focus.filter = prompt.text
        elif key == "enter":
            path = prompt.text or prompt.default
            try:
                _save(self.view.profile, path)
            except TidprofError as error:
                # The figures stay, for another try.
                self.prompt, self.message = prompt, f"not saved: {error}"
            else:
                self.saved.append(printable(path))
                self.message = f"wrote {printable(path)}"


def _save(profile: Profile, path: str) -> None:
    if path == STDOUT:
        raise TidprofError("the screen is in use. Give a file's name.")
    render = renderer_for(path)
    if os.path.lexists(path):
        raise TidprofError(f"{printable(path)} exists. Give another name.")
    Destination(path, sudo_caller()).write(render(profile))
