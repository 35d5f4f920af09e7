"""A Python that has imported torch already, so that scripts share the seconds that this takes.

Run as a program, it stands for `python`: it hands its words, streams, directory and environment to
a server, whose fork runs the script and ends as any Python does. It passes signals on, and ends in
the same way. The first to need a server starts it, and the server ends with the test session.

The script has another process id than the one that was started, and torch's hooks are in place
before it runs. A test of either must use `sys.executable`.
"""

import contextlib
import fcntl
import gc
import hashlib
import json
import os
import select
import shlex
import signal
import socket
import sys
import types

# These are read while torch or stepwatch's hooks are imported, so each choice has its own server.
READ_AT_IMPORT = (
    "PYTHONPATH",
    "OMP_NUM_THREADS",
    "STEPWATCH_RUN_STEP",
    "STEPWATCH_RUN_LOSS",
    "STEPWATCH_RUN_BATCH",
)
PASSED_ON = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


def install(directory, session):
    """Returns the program. Its servers last as long as the process `session`."""
    program = directory / f"python-{os.getpid()}"
    words = [sys.executable, "-I", "-S", __file__, str(directory), str(session), sys.executable]
    program.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    program.chmod(0o755)
    return str(program)


def connect(directory, session, python):
    choice = repr([directory, *map(os.environ.get, READ_AT_IMPORT)])
    name = hashlib.sha256(choice.encode()).hexdigest()[:16]
    path = os.path.join(directory, name)
    # A socket's path must be short, so it is reached through the directory's descriptor.
    address = f"/proc/self/fd/{os.open(directory, os.O_PATH)}/{name}"
    with open(f"{path}.log", "a") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        if not os.path.exists(path):
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(address)
                listener.listen(64)
                start_server(listener, [python, __file__, "--serve", session], f"{path}.log")
    link = socket.socket(socket.AF_UNIX)
    link.connect(address)
    return link


def start_server(listener, words, log):
    streams = [
        (os.POSIX_SPAWN_DUP2, listener.fileno(), 0),
        (os.POSIX_SPAWN_OPEN, 1, log, os.O_WRONLY | os.O_APPEND, 0),
        (os.POSIX_SPAWN_DUP2, 1, 2),
    ]
    os.posix_spawn(words[0], words, os.environ, file_actions=streams, setsid=True)


def run_there(directory, session, python, *words):
    link = connect(directory, session, python)
    socket.send_fds(link, [b"."], [0, 1, 2])
    link.sendall(json.dumps([words, os.getcwd(), dict(os.environ)]).encode() + b"\n")
    answers = link.makefile()
    script = int(answers.readline())
    for number in PASSED_ON:
        signal.signal(number, lambda received, _: os.kill(script, received))
    status = int(answers.readline())
    if status < 0:
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


def serve(session):
    """Returns only in a fork, with what that is to run."""
    import torch._dynamo  # noqa: F401  Making an optimizer imports it.

    gc.freeze()  # Or each fork would copy every object at its exit.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as listener:
        while os.path.exists(f"/proc/{session}"):
            if not select.select([listener], [], [], 1)[0]:
                continue
            link = listener.accept()[0]
            if os.fork() == 0:
                return take_request(link)
            link.close()
    os._exit(0)


def take_request(link):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    streams = socket.recv_fds(link, 1, 3)[1]
    with link, link.makefile() as lines:
        request = json.loads(lines.readline())
        script = os.fork()
        for number, stream in enumerate(streams):
            if script == 0:
                os.dup2(stream, number)
            os.close(stream)
        if script != 0:
            try:
                report_end(link, script)
            finally:
                os._exit(0)
    return request


def report_end(link, script):
    link.sendall(b"%d\n" % script)
    ended = os.pidfd_open(script)
    if ended not in select.select([link, ended], [], [])[0]:  # The client was killed.
        os.kill(script, signal.SIGKILL)
    link.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(script, 0)[1]))


def run_here(words, directory, environment):
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    if words[0] == "-u":  # torchrun's.
        words = words[1:]
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    if words[0] == "-m":
        import runpy

        sys.argv, sys.path[0] = words[1:], directory
        runpy._run_module_as_main(words[1])
    elif words[0] == "-c":
        sys.argv, sys.path[0] = ["-c", *words[2:]], ""
        exec(words[1], vars(main))
    else:
        main.__file__ = os.path.abspath(words[0])
        sys.argv, sys.path[0] = words, os.path.dirname(main.__file__)
        with open(main.__file__) as file:
            code = compile(file.read(), main.__file__, "exec")
        exec(code, vars(main))


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        run_here(*serve(sys.argv[2]))
    else:
        run_there(*sys.argv[1:])
