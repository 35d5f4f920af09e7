"""`stepwatch watch`, in a real pseudo-terminal and through a pipe."""

import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import termios
import time

import pytest
from helpers.command_line import PROGRAM, command

import stepwatch

RESTORED = "\x1b[?25h\x1b[?1049l"


class Terminal:
    """`watch` with a controlling terminal, so that keys and sizes reach it as they do for users."""

    def __init__(self, path):
        self.keyboard, screen = os.openpty()
        self.resize(24, 100)
        self.process = subprocess.Popen(
            ["setsid", "--ctty", PROGRAM, "watch", path],
            stdin=screen,
            stdout=screen,
            env=os.environ | {"TERM": "xterm", "NO_COLOR": "1"},
        )
        os.close(screen)
        self.output = b""

    def resize(self, lines, columns):
        fcntl.ioctl(self.keyboard, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def text(self):
        return self.output.decode(errors="ignore")

    def frame(self):
        frames = re.findall(r"\x1b\[H(.*?)\x1b\[J", self.text(), re.DOTALL)
        return frames[-1].replace("\x1b[K", "").split("\r\n") if frames else [""]

    def wait_for(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.frame()
            if select.select([self.keyboard], [], [], 0.1)[0]:
                self.output += os.read(self.keyboard, 65536)


@pytest.fixture
def run(tmp_path):
    with stepwatch.Run(tmp_path, sinks=[], total_steps=100) as run:
        for _ in range(30):
            run.step(loss=2.5, tokens=10)
        run.flush()
        yield run


@pytest.fixture
def terminal(run, tmp_path):
    terminal = Terminal(tmp_path)
    try:
        terminal.wait_for(lambda: terminal.frame()[0].startswith("running | step 30 of 100"))
        yield terminal
    finally:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.keyboard)


def test_follows_steps_and_phases_until_the_run_ends(run, terminal):
    assert "loss 2.5" in terminal.frame()[1]
    run.step(loss=2.5, tokens=10)
    with run.phase("checkpoint"):
        terminal.wait_for(lambda: re.match(r" +0 +31 +checkpoint .*s ago", terminal.frame()[-1]))
    run.close()
    terminal.wait_for(lambda: f"{RESTORED}finished | step 31" in terminal.text())
    assert terminal.process.wait(60) == 0


def test_redraws_for_a_new_size(terminal):
    terminal.resize(3, 25)
    terminal.wait_for(lambda: len(terminal.frame()) == 3)
    assert max(map(len, terminal.frame())) == 25
    terminal.resize(24, 100)
    terminal.wait_for(lambda: "heartbeat" in terminal.frame()[-2])


def test_ctrl_c_gives_the_terminal_back(terminal):
    os.write(terminal.keyboard, b"\x03")
    terminal.wait_for(lambda: RESTORED in terminal.text())
    assert terminal.process.wait(60) == 0


def test_ctrl_z_gives_it_back_until_it_goes_on(terminal):
    os.write(terminal.keyboard, b"\x1a")
    terminal.wait_for(lambda: terminal.text().endswith(RESTORED))
    assert os.WIFSTOPPED(os.waitpid(terminal.process.pid, os.WUNTRACED)[1])
    terminal.output = b""
    terminal.process.send_signal(signal.SIGCONT)
    terminal.wait_for(lambda: "step 30" in terminal.frame()[0])


def test_a_pipe_gets_plain_frames_and_may_be_closed(run, tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([PROGRAM, "watch", tmp_path], text=True, **pipes) as process:
        assert process.stdout.readline().startswith("running | step 30 of 100")
        process.stdout.close()
        assert process.wait(60) == 0
        assert process.stderr.read() == ""
    run.close()
    last = command("watch", tmp_path)
    assert last.startswith("finished | step 30")
    assert "\x1b" not in last
