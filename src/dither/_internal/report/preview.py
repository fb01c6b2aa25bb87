"""What a dry run answers, for a steward and for an analyst."""

from pydantic import Field

from dither._internal.core.release import Facts, Guarantee, Label
from dither._internal.files import printable
from dither._internal.report.label import label_text


class Planned(Facts):
    cost: Guarantee
    names: list[str] = Field(description="Of the tables that the release would have.")
    stored: int | None = Field(description="The release that answers this already, for free.")
    refusal: str | None = Field(description="Why it would be refused, if it would be.")
    verdict: str = Field(description="What releasing it would do, in a sentence.")
    label: Label = Field(description="With the accuracy that is expected.")

    def text(self) -> str:
        return (
            f"{label_text(self.label)}\n\n{printable(self.verdict)} Nothing has been spent on this preview."
        )
