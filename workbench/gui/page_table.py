"""The table of pages. A page's module is imported when the page is first visited."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PageCommand:
    """A menu entry that shows the page and calls `page.<method>()`."""

    title: str
    method: str
    menu: str = "Run"
    shortcut: str = ""
    icon: str = ""


@dataclass(frozen=True)
class PageSpec:
    """`module` is relative to `workbench.gui`."""

    key: str
    title: str
    module: str
    class_name: str
    commands: tuple[PageCommand, ...] = ()


@dataclass(frozen=True)
class Section:
    """A button in the toolbar. Its pages are tabs."""

    title: str
    icon: str
    pages: tuple[PageSpec, ...]


# fmt: off
SECTIONS = (
    Section("Feature space", "mdi6.chart-scatter-plot", (
        PageSpec("scatter", "Feature space", "pages.scatter", "ScatterPage"),
    )),
    Section("Faces", "mdi6.account-box-multiple-outline", (
        PageSpec("faces", "Faces", "pages.faces.page", "FacesPage", (
            PageCommand("Add photos to a person…", "add_photos", "Edit", icon="mdi6.image-plus"),
            PageCommand("Export people as directories…", "export_directories", "File"),
        )),
    )),
    Section("How it works", "mdi6.lightbulb-on-outline", (
        PageSpec("discriminants", "Discriminant methods", "pages.how_it_works.page",
                 "DiscriminantLessonPage"),
        PageSpec("components", "Independent components", "pages.how_it_works.page",
                 "ComponentLessonPage"),
    )),
    Section("Results", "mdi6.checkbox-marked-circle-outline", (
        PageSpec("results", "Results", "pages.results", "ResultsPage"),
        PageSpec("verification", "Verification", "pages.verification", "VerificationPage"),
    )),
    Section("Compare", "mdi6.scale-balance", (
        PageSpec("side-by-side", "Side by side", "pages.side_by_side", "SideBySidePage"),
        PageSpec("experiments", "Experiments", "pages.experiments", "ExperimentsPage"),
        PageSpec("sweeps", "Sweeps and auto-tune", "pages.sweeps", "SweepsPage", (
            PageCommand("Auto-tune", "start_search", shortcut="Ctrl+T", icon="mdi6.auto-fix"),
        )),
        PageSpec("runs", "Runs", "pages.runs", "RunsPage"),
    )),
    Section("Identify", "mdi6.face-recognition", (
        PageSpec("identify", "Identify", "pages.identify", "IdentifyPage", (
            PageCommand("Identify photos…", "choose_files", shortcut="Ctrl+I",
                        icon="mdi6.face-recognition"),
            PageCommand("Cluster unlabelled photos…", "cluster_photos", icon="mdi6.group"),
        )),
    )),
    Section("Live", "mdi6.video-outline", (
        PageSpec("live", "Live", "live.live_page", "LivePage", commands=(
            PageCommand("Open video…", "choose_video", menu="File", icon="mdi6.filmstrip"),
            PageCommand("Open stream…", "choose_stream", menu="File", icon="mdi6.cctv"),
            PageCommand("Enrol from video…", "enroll_from_video", icon="mdi6.account-plus-outline"),
        )),
        PageSpec("register", "Register", "live.register_page", "RegisterPage"),
    )),
)
# fmt: on
PAGES = {page.key: page for section in SECTIONS for page in section.pages}
DEFAULT_PAGE_KEY = "scatter"


def get_section(page_key: str) -> Section:
    return next(section for section in SECTIONS if PAGES[page_key] in section.pages)
