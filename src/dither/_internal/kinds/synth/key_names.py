"""What the names of columns and tables say about keys."""

import re

from dither._internal.kinds.synth.identifiers import is_named_as_id, words

_ID_WORDS = {"id", "key", "uuid", "guid", "no", "nr", "nbr", "num", "number", "ref", "code", "sk", "pk", "fk"}
_TABLE_PREFIXES = {"dim", "fact", "tbl", "stg", "raw"}
_OTHER_PEOPLE = re.compile(
    r"(manager|supervisor|boss|mentor|mother|father|spouse|partner|guardian|friend|follower|followee|referrer|"
    r"referredby|invitedby|reportsto|sender|recipient|receiver|payer|payee)"
)
_OTHER_ROWS = re.compile(r"parent|previous|prev|next|original|replyto|inreplyto")


def _stem(column: str) -> list[str]:
    """The words that say what a column identifies: part, for p_partkey, PartID and id_part. None for a plain id."""
    found = words(column)
    if len(found) > 1 and len(found[0]) <= 2 and found[1] not in _ID_WORDS:
        found = found[1:]
    return [re.sub(r"(?<=\w{3})(id|key)$", "", word) for word in found if word not in _ID_WORDS]


def _names_table(stem: str, table: str) -> bool:
    """Whether this is the table's name, in the singular or cut short."""
    name = "".join(word for word in words(table) if word not in _TABLE_PREFIXES)
    if name == "people":
        return stem == "person"
    return len(stem) >= 3 and (
        name in (stem, f"{stem}s", f"{stem}es", f"{stem[:-1]}ies")
        or (stem, name.rstrip("s")) in (("cust", "customer"), ("emp", "employee"), ("supp", "supplier"))
    )


def looks_like_id(column: str) -> bool:
    found = words(column)
    return is_named_as_id(column) or bool(found and (found[-1] in _ID_WORDS or found[-1].endswith("key")))


def is_own_id(column: str, table: str) -> bool:
    """Whether it is named as the id of this table's rows, as are id, order_id and o_orderkey in orders."""
    stem = "".join(_stem(column))
    if not stem:
        return bool({"id", "uuid", "guid", "key", "pk"} & set(words(column)))
    is_id = looks_like_id(column) or words(column)[-1].endswith("id")
    return is_id and _names_table(stem, table)


def are_alike(column: str, table: str, key: str) -> bool:
    """Whether `column` is named as one that refers to `key` of `table`."""
    ours, theirs = _stem(column), "".join(_stem(key))
    if not ours:
        return False
    # An id may have a role in front, as home_store_id has.
    starts = range(len(ours) if looks_like_id(column) else 1)
    stems = ["".join(ours[start:]) for start in starts]
    is_count = ours[-1].endswith("s") and not looks_like_id(column)  # such as n_products
    stands_for_table = not is_count and (not theirs or is_own_id(key, table))
    return theirs in stems or (stands_for_table and any(_names_table(stem, table) for stem in stems))


def names_another_person(column: str) -> bool:
    return bool(_OTHER_PEOPLE.fullmatch("".join(_stem(column))))


def names_another_row(column: str) -> bool:
    return looks_like_id(column) and bool(_OTHER_ROWS.fullmatch("".join(_stem(column))))
