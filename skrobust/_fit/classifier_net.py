"""What skorch's scoring callbacks expect of a classifier."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score
from torch import Tensor

from skrobust._fit.net import Net
from skrobust._fit.objective import Objective
from skrobust._model.fitted import FittedModel
from skrobust._model.targets import ClassTargets


class ClassifierNet(Net):
    """A net whose classes are the positions of the estimator's."""

    estimator_type = "classifier"

    def __init__(self, *args: Any, targets: ClassTargets, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.targets, self.classes_ = targets, np.arange(len(targets.classes))

    def labels(self, target: Tensor) -> Tensor:
        return self.targets.likeliest(target)

    def predict_proba(self, X: Any) -> NDArray:
        return self.targets.log_probabilities(self.forward(X)).exp().numpy()

    def predict(self, X: Any) -> NDArray:
        positions = replace(self.targets, classes=self.classes_)
        return positions.predictions(self.forward(X))

    def score(self, X: Any, y: Any) -> float:
        return accuracy_score(y, self.predict(X))


def net_for(model: FittedModel, objective: Objective, **options: Any) -> Net:
    module, targets = model.network.module, model.targets
    if targets.is_classifier:
        return ClassifierNet(module, objective, targets=targets, **options)
    return Net(module, objective, **options)
