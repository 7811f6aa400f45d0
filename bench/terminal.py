"""The console in a pseudo-terminal, with just enough of a screen to wait for text on it."""

import codecs
import contextlib
import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Callable
from pathlib import Path

from harness import Bench, Command

ROWS, COLUMNS = 40, 120
PATIENCE = 60
TYPING_GAP = 0.023
F4, F6, ESC, ENTER, BACKSPACE = "\x1bOS", "\x1b[17~", "\x1b[27u", "\r", "\x7f"
END_OF_FRAME = "\x1b[?2026l"
TOKEN = re.compile(r"\x1b\[([0-9;?<>= ]*)([@-~])|([^\x1b]+)")


class Terminal(contextlib.AbstractContextManager):
    def __init__(self, bench: Bench, args: Command) -> None:
        self.fd, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        self.cells = [[" "] * COLUMNS for _ in range(ROWS)]
        self.row = self.column = self.frames = 0
        self.decoder, self.unread = codecs.getincrementaldecoder("utf-8")(), ""
        self.sent = self.drawn = time.perf_counter()
        self.process = subprocess.Popen([bench.binary, *args], stdin=theirs, stdout=theirs, stderr=theirs,
                                        env={**bench.env(), "TERM": "xterm-256color"}, start_new_session=True)
        os.close(theirs)

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        with contextlib.suppress(OSError):  # reading ends with an error once the console has gone
            while os.read(self.fd, 1 << 16):
                pass
        self.process.wait()
        os.close(self.fd)

    def send(self, keys: str) -> "Terminal":
        self.sent = time.perf_counter()
        os.write(self.fd, keys.encode())
        return self

    def decide(self, key: str) -> "Terminal":
        """Presses a key after a pause, as one must to start a job."""
        time.sleep(2.5)
        return self.send(key)

    def wait_for(self, text: str) -> float:
        return self.wait_until(lambda screen: text in screen)

    def wait_until(self, is_so: Callable[[str], bool]) -> float:
        """Seconds from the last keys, or from the start, to the end of the frame that made it so."""
        while not is_so(self.screen()):
            if time.perf_counter() - self.sent > PATIENCE:
                raise TimeoutError(self.screen())
            self.read(1)
        return self.drawn - self.sent

    def key_times(self, goes_on: Callable[[], bool]) -> list[float]:
        """How long each key takes to show, typed into the palette over whichever screen, while `goes_on`."""
        times = [self.send(":zzq").wait_for("zzq")]
        while goes_on():
            times.append(self.send("x").wait_for("zzqx"))
            self.watch(TYPING_GAP)
            times.append(self.send(BACKSPACE).wait_until(lambda screen: "zzqx" not in screen))
            self.watch(TYPING_GAP)
        self.send(ESC).wait_until(lambda screen: "zzq" not in screen)
        return times

    def watch(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            self.read(left)

    def read(self, seconds: float) -> None:
        if not select.select([self.fd], [], [], seconds)[0]:
            return
        self.unread += self.decoder.decode(os.read(self.fd, 1 << 20))
        *frames, self.unread = self.unread.split(END_OF_FRAME)
        if frames:
            self.drawn = time.perf_counter()
            self.frames += len(frames)
            self.draw("".join(frames))

    def draw(self, output: str) -> None:
        for numbers, command, text in TOKEN.findall(output):
            if command == "H":
                self.row, self.column = (int(number) - 1 for number in numbers.split(";"))
            elif text:
                self.cells[self.row][self.column:self.column + len(text)] = text
                self.column += len(text)

    def screen(self) -> str:
        return "\n".join(map("".join, self.cells))

    def memory_mb(self) -> float:
        """Resident now."""
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE") / 2**20
