"""What a notebook does with a table and a report."""

import functools
import http.server
import threading

import pandas

import stepwatch


def test_pandas_takes_a_table_as_it_is(tmp_path, open_run, clock):
    with open_run() as run:
        for loss in (3, 2, 1):
            clock.advance(0.5)
            run.step(loss=loss)
    frame = pandas.DataFrame(stepwatch.table(tmp_path / "run", per_step=True))
    assert frame.set_index("step")["loss"].to_dict() == {1: 3, 2: 2, 3: 1}
    assert (frame["step"].dtype, frame["step_s"].dtype) == ("int64", "float64")
    frame.loc[0, "loss"] = 5
    assert frame["loss"].sum() == 8


def test_a_notebooks_page_names_a_url_without_its_secrets(tmp_path):
    (tmp_path / "x.log").write_text("".join(f"step {n} loss 2.0\n" for n in range(50)))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        place = f"127.0.0.1:{server.server_port}/x.log"
        page = stepwatch.report(f"http://me:hush@{place}?token=hush")._repr_html_()
        server.shutdown()
    assert (f"http://{place}?token=***" in page, "hush" in page) == (True, False)
