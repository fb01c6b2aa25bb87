"""The words by which the name of a column, or of a unit, shows that it stands for people."""

PEOPLE = (
    "person|people|individual|user|customer|client|patient|member|subscriber|student|pupil|employee|worker|"
    "resident|citizen|voter|respondent|participant|applicant|donor|visitor|driver|rider|passenger|player|editor|victim"
)
"""The alternatives of a regular expression."""
