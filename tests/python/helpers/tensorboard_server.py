"""TensorBoard's default loader: its Rust data server, on loopback."""

import subprocess
import tempfile
import time
from pathlib import Path

import grpc
import tensorboard_data_server
from tensorboard.context import RequestContext
from tensorboard.data import grpc_provider


def fast_loader_scalars(directory, tag):
    """The (step, value) points of one tag, once the server has loaded all of `directory`."""
    with tempfile.TemporaryDirectory() as scratch:
        port_file = Path(scratch, "port")
        command = [tensorboard_data_server.server_binary(), f"--logdir={directory}", "--verbose"]
        command += ["--host=127.0.0.1", "--port=0", f"--port-file={port_file}", "--reload=once"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                assert any("Finished load cycle" in line for line in server.stderr)
                while not (port_file.exists() and port_file.read_text().endswith("\n")):
                    time.sleep(0.01)
                address = f"127.0.0.1:{port_file.read_text().strip()}"
                with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
                    reader = grpc_provider.GrpcDataProvider(
                        address, grpc_provider.make_stub(channel)
                    )
                    found = reader.read_scalars(
                        RequestContext(), experiment_id="", plugin_name="scalars", downsample=1000
                    )
            finally:
                server.kill()
    return [(point.step, point.value) for point in found["."][tag]]
