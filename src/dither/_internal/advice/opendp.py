"""The YAML of the OpenDP deployments registry, in and out."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from dither._internal.advice.documents import validated
from dither._internal.advice.registry import SOURCES, Record
from dither._internal.core.accounting.definitions import Renyi
from dither._internal.core.release import Label
from dither._internal.errors import InputError
from dither._internal.spec import times

_UNSTATED = "Not stated"
_VARIANTS = {
    "pure": "Pure DP",
    "approximate": "Approximate DP",
    "zcdp": "Zero-concentrated DP",
    "renyi": "Renyi DP",
}
_PRODUCTS = {
    "report": "Summary statistics",
    "release": "Dataset",
    "synthetic": "Synthetic data",
    "training": "Machine learning model",
    "interactive": "Interactive API",
}
_PRODUCT_OF_KIND = {
    **dict.fromkeys(("synth", "trajectory", "graph", "image"), "synthetic"),
    **dict.fromkeys(("fit", "train"), "training"),
}
_MODELS = {name.lower(): name for name in ("Central", "Local", "Shuffle", "Federated")}
_SECTORS = {
    name.lower(): name
    for name in ("Technology", "Healthcare", "Education", "Government", "Energy", "Finance")
}
_ONE_BUDGET = "The parameters cover all releases, which share one budget that does not renew."
_ID_NOTE = "Its id in Dither: "
_NOTHING = r"\W*(n/a|none|no |there (is|are) no)"


def is_opendp(content: Mapping[str, Any]) -> bool:
    return "deployment" in content and "url_slug" in content


def from_opendp(content: Mapping[str, Any], path: Path) -> Record:
    """The facts that a record of ours has room for. Its long prose is cut short or left behind."""

    def text(where: str) -> str | None:
        value: Any = content["deployment"]
        for key in where.split("."):
            if not isinstance(value, dict):
                raise InputError(
                    f"{path} is not an OpenDP record: deployment.{where} is out of place. Correct it."
                )
            value = value.get(key, {})
        words = ", ".join(map(str, value)) if isinstance(value, list) else str(value or "")
        words = " ".join(words.split())
        return (words[:300] + ("..." if len(words) > 300 else "")) or None

    def named(where: str, names: Mapping[str, str]) -> str | None:
        return next(
            (ours for ours, theirs in names.items() if theirs.lower() == (text(where) or "").lower()), None
        )

    if not text("basic.name"):
        raise InputError(f"{path} is not an OpenDP record: it has no deployment.basic.name. Add one.")
    date = text("basic.publication_date")
    if date and not re.match(r"\d{4}(-|$)", date):
        raise InputError(f"{path} has the publication_date {date[:40]!r}. Write it as YYYY-MM-DD.")
    unit, unprotected = text("privacy_loss.privacy_unit"), text("dp_variant.unprotected_quantities")
    many = {"Many releases": True, "One release": False}.get(text("deployment_model.release_type") or "")
    if text("deployment_model.release_type_details") == _ONE_BUDGET:
        many = False
    period = re.search(r"\b(hour|day|week|month|year)\b", (unit or "").lower()) if many else None
    amounts = {name: text(f"privacy_loss.privacy_parameters.{name}") for name in ("epsilon", "delta", "rho")}
    notes = [text("basic.description")]
    if amounts["delta"] and not re.fullmatch(r"[-+.\deE]+", amounts["delta"]):
        notes.append(f"Delta is given as {amounts.pop('delta')}.")
    definition = named("dp_variant.variant_name", _VARIANTS)
    if definition == "renyi" and amounts["epsilon"]:  # the schema has no field for alpha
        notes.append(f"Its Rényi epsilon is {amounts.pop('epsilon')}, at an order that is not recorded.")
    own_id = re.fullmatch(rf"{_ID_NOTE}(\S+)", text("administrative.notes") or "")
    facts = {
        "id": own_id[1] if own_id else _id_from(content["url_slug"]),
        "name": text("basic.name"),
        "organization": text("basic.data_curators"),
        "year": date and date[:4],
        "sector": named("basic.data_product_sector", _SECTORS),
        "product": named("basic.data_product_type", _PRODUCTS),
        "mechanism": text("implementation.mechanisms"),
        "notes": " ".join(filter(None, notes)) or None,
        "unit": unit,
        "definition": definition,
        **amounts,
        "reason": text("implementation.justification"),
        "releases": 1 if many is False else None,
        "period": period and ("6 hours" if "quarter-day" in period.string else period[1]),
        "renews": bool(many and not period),
        "trust": named("deployment_model.model_name", _MODELS),
        "invariants": [unprotected] if unprotected and not re.match(_NOTHING, unprotected, re.I) else [],
        "sources": ["opendp"],
    }
    return validated(Record, facts, f"{path} cannot be read as a deployment:")


def _id_from(slug: Any) -> Any:
    """A slug may be of any length and in any script, and an id has to name a file."""
    if not isinstance(slug, str):
        return slug  # to be refused
    letters = "".join(each if each.isalpha() or each in "0123456789_.-" else "-" for each in slug)
    return letters.lstrip(".-").encode()[:200].decode(errors="ignore")


def record_yaml(record: Record) -> str:
    if record.year is None:
        raise InputError(f"{record.id} has no year, and OpenDP's schema requires a date. Give it one.")
    base, total, count = record.base, record.total, record.count
    parameters = {"epsilon": record.epsilon, "delta": record.delta, "rho": record.rho}
    definition = "renyi" if isinstance(record.each, Renyi) else record.definition
    details = base and f"For one release: {record.each if base.conversion else record.figure(base)}."
    if total and count and count > 1 and record.unit_spans_all:
        # OpenDP's parameters are those of the unit, and this one is in every release.
        delta = None if record.delta_unknown else total.guarantee.delta
        rho = record.rho and times(record.rho, count)
        parameters = {"epsilon": total.guarantee.epsilon, "delta": delta, "rho": rho}
        definition = "zcdp" if rho else "approximate" if delta else definition
        details = f"These are the total of {count:,} releases. {details}"
    recurs = count or record.period or record.renews
    release_type = "One release" if count == 1 else "Many releases" if recurs else None
    return _yaml(
        basic={
            "name": (record.name or "").strip() or record.id,
            "data_curators": [record.organization or _UNSTATED],
            "description": record.notes or record.name or _UNSTATED,
            "intended_use": _UNSTATED,
            "data_product_type": _PRODUCTS.get(record.product or "", _PRODUCTS["report"]),
            "data_product_region": _UNSTATED,
            "publication_date": f"{record.year}-01-01",
            "data_product_sector": _SECTORS.get(record.sector or "") or _SECTORS.get(record.domain or ""),
        },
        dp_variant={
            "variant_name": definition and _VARIANTS.get(definition, "Custom"),
            "unprotected_quantities": "; ".join(record.invariants),
        },
        privacy_loss={
            "privacy_unit": record.unit,
            "privacy_parameters": parameters,
            "privacy_parameters_details": details,
        },
        deployment_model={
            "model_name": _MODELS.get(record.trust or ""),
            "release_type": release_type,
            "release_type_details": release_type and f"Released {record.timing}.",
            "access_type": "Interactive" if record.product == "interactive" else None,
        },
        accounting={"composition": total and f"In all, {record.figure(total, count or 1)}."},
        implementation={"mechanisms": record.mechanism, "justification": record.reason},
        administrative={
            "sources": "; ".join(SOURCES[source] for source in record.sources),
            "notes": _ID_NOTE + record.id,
            "registry_authors": ["Dither"],
        },
    )


def label_yaml(label: Label) -> str:
    """The registry describes a deployment, so the parameters are the project's total, with the release's beside it."""
    assert label.date is not None
    sharing, total = label.sharing, label.total
    name = sharing.information or ", ".join(label.tables)
    name += f" (collection {label.collection.id})" if label.collection else f" (release {label.release})"
    rho = None if total.loss.delta else total.rho  # the schema has no approximate zCDP
    variant = "zcdp" if rho else "approximate" if total.delta else "pure"
    product = "interactive" if label.interactive else _PRODUCT_OF_KIND.get(label.kind, "report")
    actors = {"Data about": sharing.subjects, "Recipients": sharing.recipients, "Terms": sharing.terms}
    claim = {
        "privacy_parameters": {"epsilon": total.epsilon, "delta": total.delta, "rho": rho},
        "privacy_parameters_details": f"These are the total of all releases so far: {total}. "
        f"This release alone: {label.guarantee}. The budget: {label.budget}.",
    }
    timing, alone = _ONE_BUDGET, total == label.guarantee and not label.horizon
    if label.horizon:
        timing = f"The budget renews for each period of {label.unit.period}."
        claim["privacy_parameters_details"] = (
            f"These are the total so far in the fullest period: {total}. The budget of each: {label.budget}. "
            f"One person over {label.horizon.span}: {label.horizon.total}."
        )
    if facts := label.collection:
        claim["privacy_parameters_details"] = (
            f"These are the total of the {facts.reports:,} report(s) that a client may ever send. One report: "
            f"{label.guarantee}. The total with nobody trusted: {facts.local_total}."
        )
    if not label.risk.holds:
        claim = {"privacy_parameters_details": f"NOT PRIVATE. {label.risk.sentence}"}
    exactly = label.invariants or ["No figure is published exactly."]
    return _yaml(
        basic={
            "name": name,
            "data_curators": [sharing.sender or _UNSTATED],
            "description": label.request,
            "intended_use": sharing.purpose or _UNSTATED,
            "data_product_type": _PRODUCTS[product],
            "data_product_region": sharing.region or _UNSTATED,
            "publication_date": label.date[:10],
        },
        dp_variant={
            "variant_name": _VARIANTS[variant] if label.risk.holds else None,
            "unprotected_quantities": "\n".join(f"- {item}" for item in exactly + label.not_protected),
        },
        privacy_loss={
            "privacy_unit": "-".join(
                filter(None, (label.unit.kind or label.unit.name, label.unit.period, "level"))
            ),
            "privacy_unit_details": label.unit.description,
            **claim,
        },
        deployment_model={
            "model_name": _MODELS.get(label.trust.model, "Varies"),
            "actors": " ".join([label.trust.description, *(f"{k}: {v}." for k, v in actors.items() if v)]),
            "release_type": "One release" if alone else "Many releases",
            "release_type_details": timing,
            "access_type": "Interactive" if label.interactive else "Non-interactive",
        },
        accounting={"composition": label.accounting},
        implementation={
            "mechanisms": "\n".join(f"- {m.name}, to {m.purpose} ({m.cost})" for m in label.mechanisms),
            "justification": " ".join(filter(None, [label.reason, *(item.reason for item in label.raises)])),
        },
        administrative={
            "notes": label.risk.sentence,
            "registry_authors": [sharing.sender or "Dither"],
        },
    )


def _slug(basic: Mapping[str, Any]) -> str:
    """The registry accepts only this one: name, curators and year, with a dash for all but letters and digits."""
    parts = basic["name"], "-".join(basic["data_curators"]), basic["publication_date"][:4]
    return "-".join(re.sub(r"\W+", "-", part.lower()) for part in parts).replace("_", "-")


def _yaml(**sections: Any) -> str:
    deployment = _pruned(sections)
    tier = 2 if deployment.get("privacy_loss", {}).keys() >= {"privacy_unit", "privacy_parameters"} else 1
    record = {
        "url_slug": _slug(deployment["basic"]),
        "status": "Draft",
        "tier": tier,
        "deployment": deployment,
    }
    return yaml.safe_dump(record, sort_keys=False, allow_unicode=True, width=110)


def _pruned(section: Mapping[str, Any]) -> dict[str, Any]:
    """Without what is unknown, for which the schema has no null."""
    inner = {key: _pruned(value) if isinstance(value, dict) else value for key, value in section.items()}
    return {key: value for key, value in inner.items() if value not in (None, "", {})}
