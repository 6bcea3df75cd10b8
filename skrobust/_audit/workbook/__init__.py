"""The workbook in which a colleague answers an audit. Only it needs openpyxl."""

from importlib.util import find_spec


def require_openpyxl() -> None:
    if not find_spec("openpyxl"):
        raise ImportError(
            'Workbooks need openpyxl. Install skrobust\'s extra "excel": in its '
            'folder, run pip install ".[excel]".'
        )
