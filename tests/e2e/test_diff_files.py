"""What commbpf diff reads, refuses and writes."""

import gzip
import json
import os
import random
import subprocess
from xml.etree import ElementTree

import pytest
from diff_jobs import call, diff, events_of, instant, messages, trace_of
from harness import COMMBPF, PATIENCE_S, ROOT, commbpf, report
from markdown_it import MarkdownIt

SAMPLES = ROOT / "tests/samples"
CALLS = [call(dur=1000 + i) for i in range(30)]
WORSE = [call(dur=2000 + i) for i in range(30)] + [call("reduce")]


@pytest.fixture
def save(tmp_path):
    def write(content, name="file.json"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def good(save):
    return save(trace_of(CALLS), "good.json")


def summary_of(*arguments):
    return json.dumps(report(*arguments), indent=2)


def findings(found):
    return found["verdict"], found["changes"], found["times"]


SAVED_AS = {
    "plain": lambda text: text,
    "gzip": lambda text: gzip.compress(text.encode()),
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "sorted": lambda text: json.dumps(json.loads(text, parse_int=float), sort_keys=True),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_summary_stands_for_its_trace(save, good, form):
    new = save(trace_of(WORSE), "new.json")
    expected = findings(diff(good, new))
    assert [change["kind"] for change in expected[1]] == ["regression", "added"]
    for text in (summary_of(good), good.read_text()):
        path = save(SAVED_AS[form](text))
        assert findings(diff(path, new)) == expected
        with path.open() as file:
            assert findings(diff("-", new, stdin=file)) == expected


def test_both_sides_can_be_pipes(good):
    command = ["bash", "-c", '"$0" diff <("$0" report --json "$1") <(gzip <"$1")', COMMBPF, good]
    assert subprocess.run(command, capture_output=True, timeout=PATIENCE_S).returncode == 0


def test_the_released_summary_is_still_a_baseline(save):
    baseline, trace = SAMPLES / "summary-format-1.json", SAMPLES / "trace-format-1.json"
    found = diff(baseline, trace)
    assert found["verdict"] == "same" and "earlier commbpf" in found["notes"][-2]
    assert [time["change"] for time in found["times"]] == pytest.approx([0] * 5, abs=1e-6)

    assert len(messages(diff(baseline, save(trace.read_text().replace("Ring", "Tree"))))) == 3


def test_a_released_summary_of_mpi_with_its_alignment_is_one_too(save):
    baseline, trace = SAMPLES / "summary-format-1-mpi.json", SAMPLES / "trace-format-1-mpi.json"
    found = diff(baseline, trace)
    assert found["verdict"] == "same" and len(found["times"]) == len(report(trace)["ops"])
    changed = messages(diff(baseline, save(trace.read_text().replace("float64", "int64"))))
    assert changed and all(message.endswith("type float64 -> int64") for message in changed)


def test_a_summary_with_only_the_released_keys_shows_a_regression(save, good):
    released, summary = json.loads((SAMPLES / "summary-format-1.json").read_text()), report(good)
    summary["ops"] = [{key: row[key] for key in released["ops"][0]} for row in summary["ops"]]
    baseline = save(json.dumps({key: summary[key] for key in released}))
    [time] = diff(baseline, save(trace_of(WORSE[:-1]), "new.json"))["changes"]
    assert (time["kind"], time["base_us"], time["new_us"]) == ("regression", 1014.5, 2014.5)


def test_a_selection_must_be_one_that_the_summary_allows(save, good):
    plain, skipped = save(summary_of(good)), save(summary_of(good, "--skip", 5), "skipped.json")
    assert diff(skipped, good, "--skip", 5)["verdict"] == "same"
    assert diff(save(summary_of(good, "--from=5ms"), "from.json"), good, "--from=5ms")["times"]
    assert diff(plain, good, "--comm", "0-1")["verdict"] == "same"
    assert diff(plain, good, "--comm", "2-3")["verdict"] == "unusable"
    for option in ("--skip=5", "--from=1ms", "--until=1s", "--comm=0xa"):
        result = commbpf("diff", plain, good, option)
        assert result.returncode == 1
        assert f"report --json {option.partition('=')[0]}" in result.stderr
    result = commbpf("diff", skipped, good)
    assert result.returncode == 1 and "was made with --skip 5" in result.stderr


def with_window(reason, calls=CALLS):
    window = instant("window", 1, lib="nccl", from_us=0, until_us=5, reason=reason)
    return json.dumps([*events_of(calls), window])


UNUSABLE = {
    "no collective": trace_of([]),
    "cut short": json.dumps(events_of(CALLS)[:-1]),
    "lost events (3)": trace_of(WORSE, lost=3),
    "--max-size": trace_of(CALLS, reason="max_size"),
    "ended with an error": trace_of(CALLS, reason="error"),
    "probes were removed": with_window("runaway"),
    "while the job ran": with_window("main_thread_exit", [call(dur=1e6)] * 3),
    "missing (1)": trace_of(CALLS, ranks=[1]),
    "none of its calls finished": trace_of([call(unfinished=True)]),
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_a_flawed_capture_never_passes(save, good, cause):
    flawed = save(UNUSABLE[cause], "runs/2.json")
    save(good.read_text(), "runs/1.json")
    for pair in [(flawed, flawed), (good, save(summary_of(flawed))), (flawed.parent, good)]:
        found = diff(*pair, "--pattern-only")
        assert (found["verdict"], found["changes"]) == ("unusable", [])
        assert cause in found["problems"][0]["message"]
    assert cause in commbpf("diff", good, flawed).stdout


def test_a_file_cut_anywhere_never_passes(save, good, tmp_path):
    for text in (good.read_bytes(), summary_of(good).encode()):
        # The end event is all that a trace needs.
        for data in (text[:-2], gzip.compress(text)[:-20]):
            for length in [0, 2, len(data), *random.Random(1).sample(range(2, len(data)), 10)]:
                assert diff(good, save(data[:length]))["verdict"] == "unusable", length
    save("", "nested/1.json")
    save(good.read_text(), "nested/0.json")
    (tmp_path / "file.json").unlink()
    (tmp_path / "empty").mkdir()
    assert len(diff(good, tmp_path)["problems"]) == 2
    assert diff(good, tmp_path / "empty")["verdict"] == "unusable"


def one_row(**row):
    rows = [{"op": "allreduce", "calls": 1} | row]
    return json.dumps({"format": 1, "complete": True, "lost": 0, "ops": rows})


BAD_FILES = {
    "neither a commbpf trace nor a summary": '{"traceEvents": [{"ph": "X", "name": "aten::add"}]}',
    "is in format 2": '{"format": 2, "ops": [{"calls": []}]}',
    "line 1: is not valid JSON": "<html>",
    "more than 64 deep": '{"ops":[' * 100,
    "calls should be a number in range": one_row(calls=-1),
    "members should be a list of ranks": one_row(members="<b>"),
    "algo should be a short word": one_row(algo="a|b"),
    "lost should be present": '{"format": 1, "complete": true, "ops": []}',
    "goes on after its summary": one_row() * 2,
    "args.bytes of this allreduce": trace_of([call(bytes="many")]),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_gets_one_line_with_the_cause(good, cause):
    result = commbpf("diff", good, "-", input=BAD_FILES[cause])
    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (1, "")
    assert line.startswith("commbpf: stdin: ") and cause in line


@pytest.mark.parametrize(
    "arguments",
    [
        "a",
        "a b c",
        "- -",
        "a b --fail-on 0.1",
        "a b --fail-on=-5%",
        "a b --skip 2s",
        "a b --json --junit -",
    ],
)
def test_wrong_usage(arguments):
    assert commbpf("diff", *arguments.split()).returncode == 2


@pytest.mark.parametrize("option", ["--junit", "--markdown"])
def test_an_output_never_replaces_a_run(good, option):
    assert commbpf("diff", good, good.parent, option, good).returncode == 2
    assert good.read_text() == trace_of(CALLS)


def test_an_output_that_cannot_be_written_is_a_failure(good):
    result = commbpf("diff", good, good, "--junit", "/dev/full")
    assert result.returncode == 1 and "cannot write to /dev/full" in result.stderr


NAME = '<b>&amp;"]]> `` *x* [a](b) | @all é\\\n\x1b' + os.fsdecode(b"\xff") + ".json"
SHOWN = NAME.partition("\n")[0] + "???.json"


def outputs(tmp_path, *paths):
    junit, markdown = tmp_path / "out.xml", tmp_path / "out.md"
    text = commbpf("diff", *paths, "--junit", junit, "--markdown", markdown).stdout
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown.read_text())
    return text, ElementTree.parse(junit).find("testsuite"), ElementTree.XML(f"<p>{page}</p>")


def test_what_ci_systems_show(save, good, tmp_path):
    new = save(trace_of([made | {"algo": "_x_"} for made in WORSE[-1:]] + WORSE[:-1]), NAME)
    slower, added = messages(diff(good, new))
    text, suite, page = outputs(tmp_path, good, new)
    assert added in text and SHOWN in text and text.splitlines()[-1].startswith("regression: ")

    assert [failure.get("message") for failure in suite.iter("failure")] == [added, slower]
    assert (suite.get("tests"), suite.get("failures"), len(suite)) == ("3", "2", 3)
    assert SHOWN in suite.find("testcase/system-out").text

    items = ["".join(item.itertext()) for item in page.iter("li")]
    assert added in items and f"NEW: {tmp_path}/{SHOWN}: 1 run, 62 calls" in items
    cells = [cell.text for cell in page.iter("td")]
    assert cells[-1] == "REGRESSION" and f"interval {cells[-2]})" in slower and cells[-2] in text
    assert not {"a", "b", "em"} & {element.tag for element in page.iter()}


def test_ci_systems_are_shown_an_unusable_capture(save, good, tmp_path):
    _, suite, page = outputs(tmp_path, good, save("", NAME))
    assert suite.get("errors") == "1" and SHOWN in suite.find("testcase/error").text
    assert page.find("p/strong").text.startswith("unusable")
