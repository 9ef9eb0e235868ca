"""easyfsl's transductive methods, at their default settings, on embeddings.

easyfsl needs torchvision, so this file runs by itself, under another Python, and imports nothing
from handful:  python easyfsl_rivals.py JOBS.npz ANSWERS.npz
"""

import sys

import numpy as np
import torch
from easyfsl.methods import BDCSPN, PTMAP, TIM, LaplacianShot, TransductiveFinetuning

METHODS = (BDCSPN, LaplacianShot, PTMAP, TIM, TransductiveFinetuning)


def main(jobs_file: str, answers_file: str) -> None:
    jobs = np.load(jobs_file)
    answers = {}
    for number in range(len(jobs.files) // 3):
        examples, classes, photos = (
            torch.from_numpy(jobs[f"{number}/{part}"]) for part in ("x", "y", "photos")
        )
        for method in METHODS:
            # Centring on the job's mean, then unit length, is the usual preparation for these methods.
            model = method(feature_centering=torch.cat([examples, photos]).mean(0), feature_normalization=2)
            model.process_support_set(examples, classes)
            answers[f"{number}/{method.__name__}"] = model(photos).argmax(1).numpy()
    np.savez(answers_file, allow_pickle=False, **answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
