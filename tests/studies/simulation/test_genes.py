import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rarescan.options.simulation import CohortDesign
from rarescan.studies.simulation.genes import annotate, simulate_genes
from rarescan.studies.simulation.population import Sites


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.floats(0.001, 5), st.floats(0.01, 1000), st.integers(10, 100_000))
def test_exons_lie_in_order_inside_genes_that_do_not_overlap(megabases, density, coding):
    design = CohortDesign(
        people=2, megabases=megabases, genes_per_megabase=density, coding_bases=coding
    )
    genes = simulate_genes(design, "1")
    for start, stop in [(genes.start, genes.stop), (genes.exon_start, genes.exon_stop)]:
        assert np.all(np.diff([0, *np.column_stack([start, stop]).ravel(), design.length]) >= 0)
    assert np.all(genes.start[genes.exon_gene] <= genes.exon_start)
    assert np.all(genes.exon_stop <= genes.stop[genes.exon_gene])


def test_default_densities_are_those_of_uk10k_chromosome_3():
    rng = np.random.default_rng(0)
    genes = simulate_genes(CohortDesign(people=2432, megabases=200), "1")
    position = np.sort(rng.integers(1, 200_000_000, 1_930_000))
    sites = Sites("1", position, [("A", "C")] * len(position), np.empty((len(position), 0)))
    table = pd.DataFrame(annotate(sites, genes, rng))
    assert len(genes.names) == 1116
    classes = np.histogram(table.PolyPhen.dropna(), [0, 0.2005, 0.85, 1])[0]
    assert classes == pytest.approx([3296, 1219, 2419], rel=0.1)
    both = table.dropna()
    cells = pd.crosstab(both.PolyPhen > 0.2, both.SIFT < 0.05).to_numpy()
    assert cells[0, 0] * cells[1, 1] / cells[0, 1] / cells[1, 0] == pytest.approx(5, rel=0.2)
