"""The page that shows the oddest of the good images."""

from superad.model.learned import Model
from superad.reports.html import render
from superad.reports.summary import audit_lines, promise


def render_audit(model: Model) -> str:
    return render(
        "audit.html",
        title="superad: the good images",
        summary=[*audit_lines(model), promise(model)],
        good=model.good_set,
        lookalikes=model.lookalikes,
    )
