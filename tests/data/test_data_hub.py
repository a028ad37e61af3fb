"""Data sets from the Hub, with a server on loopback in its place, and folders in its form."""

import csv
import hashlib
import json
import os
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlparse

import datasets
import pandas
import pytest

from hf_diffnet.data.catalog import parse_hub_name
from hf_diffnet.data.sources import load_examples
from hf_diffnet.errors import DataError

COMMIT = "b" * 40
CSV = "id;story;ending1;ending2;ending3;label\n007;How many?;1.50;NA;None;0\n"
ROW = {"id": "007", "story": ["How many?"], "endings": ["1.50", "NA", "None"], "label": 0}
OFFICIAL = [
    "InputStoryid",
    *(f"InputSentence{n}" for n in "1234"),
    "RandomFifthSentenceQuiz1",
    "RandomFifthSentenceQuiz2",
    "AnswerRightEnding",
]
ON_THE_HUB = [
    "story_id",
    *(f"input_sentence_{n}" for n in "1234"),
    "sentence_quiz1",
    "sentence_quiz2",
    "answer_right_ending",
]


class DataSets(BaseHTTPRequestHandler):
    """As much of the Hub's API as `datasets` needs to download."""

    def log_message(self, *_):
        pass

    def reply(self, value, status=200, **headers):
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        for name, text in {"Content-Length": len(body), "X-Repo-Commit": COMMIT, **headers}.items():
            self.send_header(name.replace("_", "-"), str(text))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        parts = unquote(urlparse(self.path).path).removeprefix("/api").split("/")
        name, action, path = "/".join(parts[2:4]), parts[4:5], "/".join(parts[6:])
        if (files := self.server.repos.get(name)) is None:
            return self.reply({}, 404, X_Error_Code="RepoNotFound")
        digests = {file: hashlib.sha1(data).hexdigest() for file, data in files.items()}
        if action in (["tree"], ["paths-info"]):
            return self.reply(
                [{"type": "file", "path": p, "size": len(files[p]), "oid": d} for p, d in digests.items()]
            )
        if action != ["resolve"]:
            return self.reply({"id": name, "sha": COMMIT, "siblings": [{"rfilename": file} for file in files]})
        if path not in files:
            return self.reply({}, 404, X_Error_Code="EntryNotFound")
        self.reply(files[path], ETag=f'"{digests[path]}"')

    do_HEAD = do_POST = do_GET


def xstory_cloze(splits):
    listed = "".join(f"  - split: {split}\n    path: en-{split}.parquet\n" for split in splits)
    files = {
        f"en-{split}.parquet": pandas.DataFrame(rows, columns=ON_THE_HUB).to_parquet() for split, rows in splits.items()
    }
    return files | {"README.md": f"---\nconfigs:\n- config_name: en\n  data_files:\n{listed}---\n".encode()}


READ = """
import json, os, sys
from hf_diffnet import DataError, load_examples, load_story_cloze
from hf_diffnet.cli.main import main
from hf_diffnet.data.sources import describe_data, input_files

def read():
    splits = load_story_cloze("xstorycloze-en")
    found = {name: [list(split), split._fingerprint] for name, split in splits.items()}
    return found | {"rows": load_examples("xstorycloze-en:eval"), "about": describe_data("xstorycloze-en:eval")}

found = {"hub": read(), "inputs": input_files("xstorycloze-en:eval"), "csv": load_examples("hub:me/plain:test")}
main(["data", "export", "xstorycloze-en", "--output-dir", "export"])
try:
    load_examples("xstorycloze-sw:eval")
except DataError as error:
    found["error"] = str(error)
os.environ["HF_DIFFNET_DATA"] = sys.argv[1]
print(json.dumps(found | {"files": read()}))
"""


def read_both_ways(splits, folder, scratch):
    with ThreadingHTTPServer(("127.0.0.1", 0), DataSets) as server:
        server.repos = {"juletxara/xstory_cloze": xstory_cloze(splits), "me/plain": {"test.csv": CSV.encode()}}
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(scratch / "home"),
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "USE_TORCH": "0",
        }
        done = subprocess.run(
            [sys.executable, "-c", READ, folder], cwd=scratch, env=environment, capture_output=True, text=True
        )
        server.shutdown()
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_splits_that_are_not_on_disk_download_and_equal_the_files(tmp_path):
    splits = {split: [[split, "One.", "Two.", "Three.", "Four.", "None", "Sí.", 2]] for split in ("train", "eval")}
    for split, rows in splits.items():
        path = tmp_path / f"spring2016.val.en.tsv.split_20_80_{split}.tsv"
        pandas.DataFrame(rows, columns=OFFICIAL).to_csv(path, sep="\t", index=False)
    found = read_both_ways(splits, tmp_path, tmp_path)
    assert found["hub"] == found["files"] and found["inputs"] == []
    assert found["hub"]["rows"] == [
        {"id": "eval", "story": ["One.", "Two.", "Three.", "Four."], "endings": ["None", "Sí."], "label": 1}
    ]
    assert load_examples(tmp_path / "export" / "eval.parquet") == found["hub"]["rows"]
    assert "--data-dir" in found["error"] and "xstory_cloze:sw:eval can't be loaded" in found["error"]
    assert found["csv"] == [ROW]


@pytest.mark.real_data
def test_the_real_rows_are_equal_too(tmp_path):
    folder, splits = Path(os.environ["HF_DIFFNET_DATA"]), {}
    for split in ("train", "eval"):
        with next(folder.rglob(f"*.en.tsv.split_20_80_{split}.tsv")).open(encoding="utf-8", newline="") as file:
            splits[split] = [[*row[:-1], int(row[-1])] for row in list(csv.reader(file, delimiter="\t"))[1:]]
    found = read_both_ways(splits, folder, tmp_path)
    assert found["hub"] == found["files"] and len(found["hub"]["rows"]) == 1511


def test_a_missing_story_cloze_test_points_to_the_open_copy(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DIFFNET_DATA", str(tmp_path))
    with pytest.raises(DataError, match="--train xstorycloze-en:train --train xstorycloze-en:eval.*CC BY-SA 4.0"):
        load_examples("v1.0:val")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    return tmp_path


def test_a_folder_of_csv_reads_as_its_files_do(folder):
    with zipfile.ZipFile(folder / "train.zip", "w") as archive:
        archive.writestr("train.csv", CSV)
    (folder / "test.csv").write_text(CSV)
    assert load_examples(f"hub:{folder}:test") == load_examples(f"hub:{folder}:train") == [ROW]


def test_a_card_that_says_how_to_read_a_csv_is_followed(folder):
    (folder / "test.csv").write_text("He ran.#He won.#He flew.\n")
    settings = (
        "  sep: '#'\n  column_names: [story, ending1, ending2]\n  data_files:\n  - {split: test, path: test.csv}\n"
    )
    (folder / "README.md").write_text(f"---\nconfigs:\n- config_name: default\n{settings}---\n")
    assert load_examples(f"hub:{folder}:test")[0]["endings"] == ["He won.", "He flew."]


def test_no_file_that_is_to_be_deleted_is_mapped_into_memory(folder, monkeypatch):
    from hf_diffnet.data.builder import load_story_cloze

    monkeypatch.delattr("pyarrow.memory_map")
    (folder / "test.jsonl").write_text(json.dumps(ROW))
    assert load_examples(f"hub:{folder}:test") == [ROW]
    assert len(load_story_cloze("sample")["test"]) == 40


@pytest.mark.parametrize("path", [r"C:\data\mine", "d:/data", "owner/name", "/home/me"])
def test_a_windows_drive_is_part_of_the_path(path):
    assert parse_hub_name(f"hub:{path}:test") == (path, None, "test")
    assert parse_hub_name(f"hub:{path}:es:eval") == (path, "es", "eval")
