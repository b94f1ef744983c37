"""A chart as the JSON that optuna-dashboard's copy of plotly.js draws."""

import json
from typing import Any

from mnistsearch.views.charts import Axis, Chart, Series

#: These read on the light theme and on the dark one.
TEXT, GRID = "#7d8791", "rgba(125, 135, 145, 0.2)"


def plotly_json(chart: Chart, title: str) -> str:
    """For a chart with a logarithmic x. Plotly has no accuracy scale, so y comes scaled."""
    layout = {
        "title": {"text": f"<b>{title}</b>", "x": 0, "y": 0.97, "font": {"size": 20}},
        "xaxis": _axis(chart.x, list(chart.x.ticks)) | {"type": "log"},
        "yaxis": _axis(chart.y, [chart.y.scale(value) for value in chart.y.ticks]),
        "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
        "showlegend": True,
        "hovermode": "closest",
        "font": {"color": TEXT},
        "paper_bgcolor": "transparent",
        "plot_bgcolor": "transparent",
        "margin": {"l": 70, "r": 20, "t": 60, "b": 50},
        "uirevision": title,  # keeps the reader's zoom while trials come in
    }
    return json.dumps({"data": [_trace(each, chart.y) for each in chart.series], "layout": layout})


def _axis(axis: Axis, places: list[float]) -> dict[str, Any]:
    return {
        "title": {"text": axis.title},
        "tickvals": places,
        "ticktext": list(axis.ticks.values()),
        "gridcolor": GRID,
        "zeroline": False,
    }


def _trace(series: Series, y: Axis) -> dict[str, Any]:
    points = series.points
    bars = [[abs(y.scale(end) - y.scale(p.y)) for end in p.bar] for p in points if p.bar]
    return {
        "name": series.name,
        "x": [point.x for point in points],
        "y": [y.scale(point.y) for point in points],
        "hovertext": [point.note or series.name for point in points],
        "hoverinfo": "text",
        "mode": "+".join(["lines"] * bool(series.line) + ["markers"] * bool(series.dot)),
        "line": {
            "color": series.colour,
            "shape": "hv" if series.line == "steps" else "linear",
            "dash": "dash" if series.line == "dashed" else "solid",
        },
        "marker": {"color": series.colour, "size": 2.4 * series.dot},
        "opacity": 1 if series.line else 0.6,
        "error_y": {
            "visible": bool(bars),
            "arrayminus": [below for below, _ in bars],
            "array": [above for _, above in bars],
            "thickness": 1,
        },
    }
