"""The default classifier as a scikit-learn estimator, for embeddings from anywhere."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from handful.classifier import fit_classifier, sample_rows
from handful.learn.task import Levels, Task

_FLOATS = [np.float32, np.float64, np.float16]


class FewLabelClassifier(ClassifierMixin, BaseEstimator):
    """Learns from a few labeled embeddings, and from the clusters among unlabeled ones.

    Embeddings are centred and then compared by direction. All learning from unlabeled rows happens
    in `fit`, so a prediction does not depend on the rows beside it.

    >>> model = FewLabelClassifier().fit([[1, 0], [0, 1]], ["a", "b"], X_unlabeled=[[3, 1], [1, 4]])
    >>> model.predict([[2, 0]]).tolist()
    ['a']
    """

    def fit(self, X: ArrayLike, y: ArrayLike, X_unlabeled: ArrayLike | None = None) -> Self:
        examples, labels = validate_data(self, X, y, dtype=_FLOATS)
        check_classification_targets(labels)
        self.classes_, classes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only 1 class. Give examples of at least two.")
        parts = [examples]
        if X_unlabeled is not None:
            unlabeled = validate_data(self, X_unlabeled, dtype=_FLOATS, reset=False, ensure_min_samples=0)
            parts.append(unlabeled[sample_rows(len(unlabeled))])  # spares a copy of a huge array
        task = Task(
            np.vstack(parts, dtype=np.float32), classes, len(self.classes_), Levels.single(examples.shape[1])
        )
        self.classifier_ = fit_classifier(task).classifier
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        features = validate_data(self, X, dtype=_FLOATS, reset=False)
        return self.classifier_.decide(features).probabilities

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[best])
