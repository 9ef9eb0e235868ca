"""Time whole commands beside a rival script, in one run. Use an idle Unix machine.

    python scripts/time_beside_peer.py PEER.py SET.parquet

PEER.py takes a job's folder (examples/<class>/ and photos/) and an output file. Every job starts
with the backbone compiled (run `handful demo` first) and no embedding cached.
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from handful.arrays import rank_in_group
from handful.backbones.cache import cache_folder
from handful.bench.datasets import read_sets

HANDFUL = [sys.executable, "-m", "handful"]
PYTHON_SORT = "import handful, sys; handful.sort(sys.argv[1], examples=sys.argv[2]).labels"
JOBS = {"600 images": (600, False), "60 images": (60, False), "60 photos of 12 megapixels": (60, True)}


def as_camera_photo(content, rng):
    """Enlarge and add grain, so that the JPEG takes several megabytes."""
    pixels = np.asarray(Image.open(io.BytesIO(content)).convert("RGB").resize((4000, 3000)), np.int16)
    grainy = (pixels + rng.integers(-10, 11, (3000, 4000, 1), np.int16)).clip(0, 255).astype(np.uint8)
    photo = io.BytesIO()
    Image.fromarray(grainy).save(photo, "JPEG", quality=92)
    return photo.getvalue()


def lay_out(labeled, job, n_images, camera):
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(labeled.files))[:n_images]
    is_example = rank_in_group(labeled.classes[rows]) < (5 if n_images > 100 else 2)
    for row, example in zip(rows, is_example, strict=True):
        folder = job / "examples" / labeled.class_names[labeled.classes[row]] if example else job / "photos"
        folder.mkdir(parents=True, exist_ok=True)
        content = labeled.files[row]
        (folder / f"{row}.jpg").write_bytes(as_camera_photo(content, rng) if camera else content)
    photo = rows[~is_example][0]
    (job / "one.csv").write_text(f"path,label\n{photo}.jpg,{labeled.class_names[labeled.classes[photo]]}\n")


def measure(*command):
    """Return seconds and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(map(str, command))}")
    return time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def time_job(peer, job, compiled):
    def forget_embeddings():
        os.environ["HANDFUL_CACHE"] = tempfile.mkdtemp(dir=job)
        Path(os.environ["HANDFUL_CACHE"], "backbones").symlink_to(compiled)

    photos, examples, out = job / "photos", job / "examples", job / "out"
    sort = [*HANDFUL, "sort", photos, "--examples", examples, "-o", out]
    peer_seconds, _ = measure(sys.executable, peer, job, job / "peer.csv")
    forget_embeddings()
    sort_seconds, megabytes = measure(*sort)
    again_seconds, _ = measure(*sort, "--labels", job / "one.csv")
    forget_embeddings()
    python_seconds, _ = measure(sys.executable, "-c", PYTHON_SORT, photos, examples)
    forget_embeddings()
    predict_seconds, _ = measure(*HANDFUL, "predict", out / "model", photos, "-o", job / "predicted")
    return [
        f"{peer_seconds:.1f} s",
        *(f"{seconds:.1f} s ({peer_seconds / seconds:.1f}x)" for seconds in (sort_seconds, python_seconds)),
        f"{predict_seconds:.1f} s",
        f"{again_seconds:.1f} s",
        f"{megabytes:.0f} MB",
    ]


def main(peer, data):
    (labeled,), compiled = read_sets(Path(data)), cache_folder() / "backbones"
    print(
        "| Job | Peer | `sort` | `handful.sort` | `predict` | `sort` with one more label | Peak of `sort` |"
    )
    print("| --- |" + " ---: |" * 6)
    for name, (n_images, camera) in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            lay_out(labeled, Path(folder), n_images, camera)
            print("|", " | ".join([name, *time_job(peer, Path(folder), compiled)]), "|", flush=True)
    print(f"\n`handful --help` takes {measure(*HANDFUL, '--help')[0]:.2f} s.")


if __name__ == "__main__":
    main(*sys.argv[1:])
