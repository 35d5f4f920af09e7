"""TensorBoard's own readers agree with the run that wrote the event files."""

import html
import json
import re

import numpy as np
from tensorboard import plugin_util
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

import stepwatch


def train(directory, steps, loss, **options):
    sinks = ["jsonl", "tensorboard"]
    with stepwatch.Run(directory, sinks=sinks, log_every=1, **options) as run:
        for index in range(steps):
            run.step(loss=loss + index, tokens=100)


def scalars(directory):
    reader = event_accumulator.EventAccumulator(str(directory), size_guidance={"scalars": 0})
    tags = reader.Reload().Tags()["scalars"]
    return {tag: [(point.step, point.value) for point in reader.Scalars(tag)] for tag in tags}


def test_the_points_are_those_of_metrics_jsonl(tmp_path):
    train(tmp_path, 20, loss=0.1)
    expected = {}
    for line in (tmp_path / "metrics.jsonl").read_text().splitlines():
        record = json.loads(line)
        for key in record.keys() - {"step", "time"}:
            expected.setdefault(key, []).append((record["step"], float(np.float32(record[key]))))
    assert len(expected["loss/global"]) == 20
    assert scalars(tmp_path / "tb") == expected


def test_every_reader_drops_the_steps_that_a_resume_replays(tmp_path):
    train(tmp_path, 5, loss=1)
    train(tmp_path, 2, loss=30, start_step=2)
    expected = [(1, 1), (2, 2), (3, 30), (4, 31)]
    assert scalars(tmp_path / "tb")["loss/global"] == expected
    reader = plugin_event_accumulator.EventAccumulator(str(tmp_path / "tb")).Reload()
    tensors = reader.Tensors("loss/global")
    assert [(point.step, *point.tensor_proto.float_val) for point in tensors] == expected
    for path in (tmp_path / "tb", tmp_path / "metrics.jsonl"):
        assert list(zip(*stepwatch.load(path)["loss/global"], strict=True)) == expected


def test_the_text_tab_shows_the_config_as_text(tmp_path):
    config = {"<b>a</b>": '```\n<script>x</script> *y* [z](w) &amp; "}, \\', "sizes": [1, {}]}
    train(tmp_path, 1, loss=1, config=config)
    reader = plugin_event_accumulator.EventAccumulator(str(tmp_path / "tb")).Reload()
    assert "config" in reader.PluginTagToContent("text")
    [event] = reader.Tensors("config")
    page = plugin_util.markdown_to_safe_html(event.tensor_proto.string_val[0])
    shown = re.fullmatch(r"<pre><code>([^<]*)</code></pre>", page)
    assert shown
    assert json.loads(html.unescape(shown[1])) == config
