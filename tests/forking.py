"""Starts `python -m runexp...` by forking a process that has already imported torch.

Imports take most of a short worker's life. After `install()`, `subprocess.Popen` asks a fork server
for such commands. The result is a real child of the caller, with the command line, environment,
folder and streams that it asked for. Each child has a fork server of its own, so the launchers
and ranks that it starts are forked too.

These start a new interpreter as usual: `python -c`, scripts, `python -X ...`, any command whose
environment would change what an import does, everything under the `fresh_processes` fixture, and
everything off Linux. `RUNEXP_FRESH=1 make test` forks nothing.
"""

import atexit
import ctypes
import gc
import importlib
import inspect
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from itertools import takewhile
from pathlib import Path

PRELOADED = """
    torch._dynamo torch.distributed.launcher.api transformers.models.bert.modeling_bert
    transformers.models.auto.modeling_auto transformers.models.auto.tokenization_auto
    pandas submitit runexp.cli runexp.pipeline.runner runexp.training.loop runexp.training.assembly
    runexp.steps.training runexp.reporting.tables runexp_plugins.encoders.transformer
"""
MODULES = ("runexp", "submitit", "pytest")
PACKAGES = ("runexp", "runexp_plugins")
READ_AT_IMPORT = ("PYTHON", "HF_", "HOME")
PR_SET_CHILD_SUBREAPER = 36
# Room for the longest command line, which is written over the server's.
PADDING = " " * 8192

execute_child = subprocess.Popen._execute_child
lock = threading.Lock()
server = None
# The values of READ_AT_IMPORT that the server has.
settings = {}


def install():
    settings.update(import_settings(os.environ))
    if sys.platform == "linux":
        subprocess.Popen._execute_child = fork_or_execute


def import_settings(environment):
    found = {name: value for name, value in environment.items() if name.startswith(READ_AT_IMPORT)}
    # Other folders can join the path later, since they replace nothing that has been imported.
    folders = found.get("PYTHONPATH", "").split(os.pathsep)
    sources = [f for f in folders if f and any(Path(f, name).is_dir() for name in PACKAGES)]
    return found | {"PYTHONPATH": os.pathsep.join(sources)}


def fork_or_execute(process, *arguments):
    call = inspect.signature(execute_child).bind(process, *arguments).arguments
    line = call["args"]
    line = list(map(os.fsdecode, line if isinstance(line, list | tuple) else [line]))
    environment = {k: os.fsdecode(v) for k, v in (call["env"] or os.environ).items()}
    if line[0] == "env":
        assignments = list(takewhile(lambda word: "=" in word, line[1:]))
        environment |= dict(word.split("=", 1) for word in assignments)
        line = line[1 + len(assignments) :]
    program, *words = line
    flag, module, *rest = *words[words[:1] in (["-P"], ["-u"]) :], "", ""
    is_forked = (
        (program, flag) == (sys.executable, "-m")
        and module.startswith(MODULES)
        and not (environment.get("RUNEXP_FRESH") or call["preexec_fn"] or call["pass_fds"])
        and import_settings(environment) == settings
    )
    if not is_forked:
        return execute_child(process, *arguments)
    request = {
        "line": line,
        "arguments": [module, *rest[:-2]],
        "environment": environment,
        "folder": str(Path(call["cwd"] or "").absolute()),
        "new_session": call["start_new_session"],
        "ignored": [n for n in signal.Signals if signal.getsignal(n) == signal.SIG_IGN],
    }
    ends = [call[n] for n in ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")]
    streams = [n if end == -1 else end for n, end in enumerate([ends[0], ends[3], ends[5]])]
    process.pid, process._child_created = ask_server(request, streams), True
    return process._close_pipe_fds(*ends)


def ask_server(request, streams):
    """The id of the new process. The server orphans it, and this process adopts it."""
    global server
    with lock:
        if server is None:
            server, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            subprocess.Popen(
                [sys.executable, "-P", __file__, PADDING],
                stdin=theirs,
                stdout=subprocess.DEVNULL,
                env={k: v for k, v in os.environ.items() if not k.startswith(READ_AT_IMPORT)}
                | settings,
            ).returncode = 0
            theirs.close()
        prctl = ctypes.CDLL(None).prctl
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        try:
            socket.send_fds(server, [json.dumps(request).encode()], streams)
            return int(server.recv(32))
        finally:
            prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def serve(connection):
    """Fork for each request, until the client ends. Only the new processes return."""
    with Path(os.devnull).open("r+b") as nothing:
        for number in range(3):
            os.dup2(nothing.fileno(), number)
    while True:
        message, streams, *_ = socket.recv_fds(connection, 2**20, 3)
        if not message:
            os._exit(0)
        reader, writer = os.pipe()
        if not (middle := os.fork()):
            middle = os.getpid()
            if os.fork():
                os._exit(0)
            # A launcher watches its parent, so it must not start until it has been adopted.
            while os.getppid() == middle:
                time.sleep(0.001)
            connection.close()
            os.close(reader)
            return json.loads(message), streams, writer
        for descriptor in (*streams, writer):
            os.close(descriptor)
        os.waitpid(middle, 0)
        connection.send(os.read(reader, 32) or b"the new process failed")
        os.close(reader)


def set_command_line(line):
    """As `ps` shows it. Spaces before the program's name fill the room that is left."""
    room = len(Path("/proc/self/cmdline").read_bytes())
    start = ctypes.c_void_p.in_dll(ctypes.CDLL(None), "program_invocation_name")
    ctypes.memmove(start, os.fsencode("\0".join([*line, ""])).rjust(room), room)


def become(request, streams):
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    # The old objects remember what kind of file they had.
    sys.stdin, sys.stdout, sys.stderr = (
        os.fdopen(number, mode, 1, "utf-8", "backslashreplace", closefd=False)
        for number, mode in enumerate("rww")
    )
    set_command_line(request["line"])
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    for number in request["ignored"]:
        signal.signal(number, signal.SIG_IGN)
    sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    if "-P" not in request["line"][:2]:
        sys.path.insert(0, request["folder"])
    sys.argv = request["arguments"]
    # New processes do not share a random state.
    sys.modules["torch"].default_generator.seed()
    sys.modules["numpy"].random.seed()


def run(module):
    """Do as `python -m` does, but leave without the slow teardown of every module."""
    status = 0
    try:
        sys.modules.pop(module if "." in module else "", None)
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        if not isinstance(stop.code or 0, int):
            raise
        status = stop.code or 0
    except Exception:
        traceback.print_exc()
        status = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def main():
    global server
    install()
    gc.disable()
    for module in PRELOADED.split():
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    connection = socket.socket(fileno=os.dup(0))
    while True:
        request, streams, started = serve(connection)
        if request["new_session"]:
            os.setsid()
        server, connection = socket.socketpair(type=socket.SOCK_SEQPACKET)
        if os.fork():
            break
        # This one stays as it is, to serve the new process.
        server.close()
        for descriptor in (*streams, started):
            os.close(descriptor)
    connection.close()
    become(request, streams)
    os.write(started, b"%d" % os.getpid())
    os.close(started)
    run(sys.argv[0])


if __name__ == "__main__":
    main()
