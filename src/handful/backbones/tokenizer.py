"""Tokenize a few texts without loading the whole vocabulary, which takes most of a second.

Byte-pair encoding only ever joins pieces of the text. So the tokens that are substrings of it,
and the merges that make them, give exactly the result of the full tokenizer.
"""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from tokenizers import Tokenizer


def store_tokenizer(tokenizer: Tokenizer, folder: Path) -> None:
    settings = json.loads(tokenizer.to_str())
    model = settings["model"]
    if model["type"] == "BPE" and model["byte_fallback"]:  # SigLIP 2; the first SigLIP's is small
        with closing(sqlite3.connect(folder / "tokens.sqlite")) as database, database:
            database.execute("CREATE TABLE tokens (text TEXT PRIMARY KEY, id INTEGER) WITHOUT ROWID")
            database.execute(
                "CREATE TABLE merges (text, rank, head, tail, PRIMARY KEY (text, rank)) WITHOUT ROWID"
            )
            database.executemany("INSERT INTO tokens VALUES (?, ?)", sorted(model["vocab"].items()))
            merges = ((head + tail, rank, head, tail) for rank, (head, tail) in enumerate(model["merges"]))
            database.executemany("INSERT INTO merges VALUES (?, ?, ?, ?)", sorted(merges))
        always = {token["content"] for token in settings["added_tokens"]} | {
            f"<0x{b:02X}>" for b in range(256)
        }
        settings["longest_token"] = max(map(len, model["vocab"]))
        model["vocab"], model["merges"] = (
            {text: n for text, n in model["vocab"].items() if text in always},
            [],
        )
    (folder / "tokenizer.json").write_text(json.dumps(settings))


def tokenize(folder: Path, texts: Sequence[str]) -> list[list[int]]:
    settings = json.loads((folder / "tokenizer.json").read_bytes())
    if longest := settings.pop("longest_token", 0):
        normalize = Tokenizer.from_str(json.dumps(settings)).normalizer.normalize_str
        pieces = {
            text[start : start + length]
            for text in map(normalize, texts)
            for start in range(len(text))
            for length in range(1, longest + 1)
        }
        among, wanted = "WHERE text IN (SELECT value FROM json_each(?))", [json.dumps(list(pieces))]
        with closing(sqlite3.connect(folder / "tokens.sqlite")) as database:
            settings["model"]["vocab"] |= dict(
                database.execute(f"SELECT text, id FROM tokens {among}", wanted)
            )
            merges = database.execute(f"SELECT head, tail FROM merges {among} ORDER BY rank", wanted)
            settings["model"]["merges"] = merges.fetchall()
    return [encoding.ids for encoding in Tokenizer.from_str(json.dumps(settings)).encode_batch(list(texts))]
