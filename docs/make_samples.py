"""Make the manual's two reports again: their text in reports.md, and their pages."""

import re
from pathlib import Path

from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.model_selection import train_test_split

from skrobust import RobustMLPRegressor, WDROClassifier, bound_report

DOCS = Path(__file__).parent


def report_on(model, X, y):
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    return bound_report(model.fit(X, y), X_test, y_test)


diabetes = load_diabetes(as_frame=True, scaled=False)
cancer = load_breast_cancer(as_frame=True)
reports = {
    "regressor": report_on(
        RobustMLPRegressor(random_state=0), diabetes.data, diabetes.target
    ),
    "classifier": report_on(
        WDROClassifier(random_state=0), cancer.data, cancer.target_names[cancer.target]
    ),
}
manual = (DOCS / "reports.md").read_text(encoding="utf-8")
for name, report in reports.items():
    (DOCS / "samples" / f"{name}.html").write_text(report.to_html(), encoding="utf-8")
    block = re.search(f"<!-- {name} -->\n```text\n(.*?)```", manual, re.DOTALL)
    manual = f"{manual[: block.start(1)]}{report}\n{manual[block.end(1) :]}"
(DOCS / "reports.md").write_text(manual, encoding="utf-8")
