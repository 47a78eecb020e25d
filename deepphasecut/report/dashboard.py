"""The run's charts as a saved W&B workspace."""

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from deepphasecut.config import Config
from deepphasecut.report import charts


def workspace(entity: str, config: Config) -> workspaces.Workspace:
    sections = [
        workspaces.Section(
            section.title,
            [panels.LinePlot(title=chart.title, x=charts.AXIS, y=[*chart.keys]) for chart in section.charts],
            is_open=True,
        )
        for section in charts.sections(config)
    ]
    wide = workspaces.SectionLayoutSettings(columns=1, rows=1)
    sheets = panels.MediaBrowser(title="Validation", media_keys=[charts.SHEET], num_columns=1)
    sections.append(workspaces.Section("Pictures over time", [sheets], is_open=True, layout_settings=wide))
    for split in ("val", "test"):
        table = panels.WeavePanelSummaryTable(table_name=charts.WORST.format(split=split))
        title = f"Held-out images, worst first: {split}"
        sections.append(workspaces.Section(title, [table], is_open=True, layout_settings=wide))
    settings = workspaces.WorkspaceSettings(x_axis=charts.AXIS)
    return workspaces.Workspace(entity, config.wandb.project, "DeepPhaseCut", sections, settings)
