"""A mistyped model and an unreachable hub, against a stand-in hub on loopback."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import tiny

# The command, without the hub client's pauses between retries.
IMPATIENT = "import time, runexp.cli; time.sleep = lambda _: None; runexp.cli.main()"


class NoSuchModel(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(404)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("listening", "status", "words"),
    [(True, 2, "Check its spelling"), (False, 1, "could not be downloaded")],
)
def test_the_hub_gives_one_clear_message(real_project, tmp_path, listening, status, words):
    real_project.write('[runs.a]\n[runs.b]\nencoder.model = "org/bret"')
    tiny.save_corpus(real_project.corpus, train=2, dev=1, test=1)
    with HTTPServer(("127.0.0.1", 0), NoSuchModel) as server:
        if listening:
            threading.Thread(target=server.serve_forever, daemon=True).start()
        else:
            server.server_close()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0"}
        done = subprocess.run(
            [sys.executable, "-c", IMPATIENT, "mine.toml"],
            env=os.environ | hub | {"HF_HOME": str(tmp_path)},
            cwd=real_project.root,
            capture_output=True,
            text=True,
        )
        if listening:
            server.shutdown()
    [message] = done.stderr.splitlines()
    assert (
        done.returncode == status and words in message and 'runs.b: the model "org/bret"' in message
    )
    assert not real_project.results.exists()
