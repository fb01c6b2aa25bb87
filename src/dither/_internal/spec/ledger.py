"""Where `dither.toml` says that the ledger is."""

import re
from urllib.parse import unquote

from pydantic import Field, field_validator

from dither._internal.spec.section import Section

_PASSWORDS = (r"^([^/]*//[^:/@]*):([^/]*)(?=@)", r"([?&])(?:ssl)?password=([^&]*)&?")


class LedgerSpec(Section):
    url: str | None = None  # unset, the ledger is a file in the project's folder
    schema_name: str = Field(default="dither", alias="schema")

    @field_validator("url")
    @classmethod
    def _postgresql(cls, url: str | None) -> str | None:
        if url is not None and not re.fullmatch(r"postgres(ql)?://[!-~]*", url):
            raise ValueError("write the URL as postgresql://USER@HOST/DATABASE, without spaces")
        if url and re.match(r"[^/]*//[^/@]*:[^/@]*/[^?]*@", url):  # messages would not know to hide it
            raise ValueError("write a / in the password as %2F, and an @ in the database's name as %40")
        return url

    @field_validator("schema_name")
    @classmethod
    def _plain(cls, name: str) -> str:
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", name):
            raise ValueError("a schema's name is up to 63 lower-case letters, digits and _")
        return name

    @property
    def public_url(self) -> str:
        url = self.url or ""
        for pattern in _PASSWORDS * 2:
            url = re.sub(pattern, r"\1", url)
        return url.rstrip("?&")

    @property
    def secrets(self) -> list[str]:
        """The URL's passwords, which no message may quote."""
        found = [match[2] for pattern in _PASSWORDS for match in re.finditer(pattern, self.url or "")]
        return [form for secret in found if secret for form in (secret, unquote(secret))]

    @property
    def title(self) -> str:
        return f"{self.public_url} (schema {self.schema_name})"
