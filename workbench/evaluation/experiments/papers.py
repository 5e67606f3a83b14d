"""The experiments of the two source papers."""

from dataclasses import dataclass

from workbench.datasets.dataset import Dataset
from workbench.datasets.sample import load_sample_dataset
from workbench.evaluation.experiments import kdcv_paper, kica_paper
from workbench.evaluation.experiments.experiment import Experiment, ReportBuilders
from workbench.features.cache import FeatureCache
from workbench.recognition.recipe import SETTINGS
from workbench.utils.errors import WorkbenchError

PAPERS = {"kdcv": "KDCV paper (2006)", "kica": "KICA paper (2005)"}

_RUNNERS = {"kdcv": kdcv_paper.reproduce_paper, "kica": kica_paper.reproduce_paper}


@dataclass(frozen=True)
class Reproduction(Experiment):
    """A paper's protocol beside its published values. Both papers use the sample database."""

    kind = "reproduce"

    paper: str
    seed: int = 0

    def __post_init__(self) -> None:
        if self.paper not in PAPERS:
            raise WorkbenchError(f"paper must be {' or '.join(PAPERS)}; got {self.paper!r}.")
        SETTINGS["seed"].validate_value(self.seed)

    @property
    def title(self) -> str:
        return PAPERS[self.paper]

    def run(
        self, dataset: Dataset | None = None, cache: FeatureCache | None = None
    ) -> ReportBuilders:
        """Run on the sample database, whichever `dataset` is open."""
        if dataset is None or not dataset.is_sample:
            dataset = load_sample_dataset()
        return _RUNNERS[self.paper](dataset, self.seed, FeatureCache() if cache is None else cache)
