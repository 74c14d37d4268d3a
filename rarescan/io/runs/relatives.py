"""What a run records of its people's relatedness: counts, and no IDs."""

from pathlib import PurePath

import msgspec
import numpy as np

from rarescan.scanner.kinship.relatedness import Relatedness

_THIRD_DEGREE = 1 / 16
_ADVICE = (
    "To use more of the genome, give `scan --kinship` a file from `rarescan kinship`, "
    "KING or plink2."
)


class RelativesRecord(msgspec.Struct, kw_only=True, omit_defaults=True):
    pairs: dict[str, int]  # by degree
    related_people: int
    largest_family: int
    repaired_families: int = 0  # whose matrix was indefinite
    entries_per_carrier: float = 1.0  # once genotypes are whitened, at most
    # Of an estimate from the genotypes:
    loci: int | None = None
    least_kinship: float | None = None  # that was sought, on KING's scale
    too_few_genotypes: bool = False  # to find any but duplicates
    # Of a file:
    file: str | None = None
    unknown_ids: int = 0
    absent_people: int = 0  # whom a matrix lacks, and who are taken as unrelated
    distant_pairs: int = 0  # that a table lists beyond the third degree, and that are dropped

    def among(self, relatedness: Relatedness) -> "RelativesRecord":
        """With the pairs and families of this matrix, as after `Relatedness.take`."""
        sizes = np.bincount(relatedness.families())
        return msgspec.structs.replace(
            self,
            pairs=relatedness.pairs_by_degree(),
            related_people=int(sizes[sizes > 1].sum()),
            largest_family=int(sizes.max(initial=0)),
        )

    @classmethod
    def of(cls, relatedness: Relatedness, **source: object) -> "RelativesRecord":
        empty = cls(pairs={}, related_people=0, largest_family=0, **source)  # type: ignore[arg-type]
        return empty.among(relatedness)

    def sentence(self) -> str:
        """For a summary or a report."""
        source, said = PurePath(self.file).name if self.file else "the genotypes", []
        if found := ", ".join(f"{count:,} {name}" for name, count in self.pairs.items() if count):
            said.append(
                f"Pairs of relatives, from {source}: {found}. {self.related_people:,} people have "
                f"a relative, and the largest family has {self.largest_family:,}."
            )
        elif not self.too_few_genotypes:
            said.append(f"No relatives were found in {source}, so people were taken as unrelated.")
        if self.too_few_genotypes:
            said.append(
                f"The genotypes are too few to find {'other ' * bool(found)}relatives, so "
                f"{'all other ' * bool(found)}people were taken as unrelated. {_ADVICE}"
            )
        elif (self.least_kinship or 0) > _THIRD_DEGREE:
            said.append(f"This much genome shows no kinship below {self.least_kinship:.2g}.")
            said.append(_ADVICE)
        left_out = {
            "family matrices were indefinite, so their kinship was shrunk": self.repaired_families,
            "ID(s) of the file are not among the samples": self.unknown_ids,
            "sample(s) are not in the file, and were taken as unrelated": self.absent_people,
            "pair(s) beyond the third degree were taken as unrelated": self.distant_pairs,
        }
        return " ".join(said + [f"{count:,} {what}." for what, count in left_out.items() if count])
