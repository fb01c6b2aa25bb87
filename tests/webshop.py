"""A made-up web shop with a membership, for the queries in fixtures/tutorials.sql.

`user_id` is the unit of users, events, orders and subscriptions. Order items belong to a user through
`order_id`, and products are public. Dates run from January 2024 to March 2025.
"""

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-01-01")
DAYS = 456
DAY = 86_400
CATEGORIES = ["apparel", "beauty", "books", "electronics", "home", "sports"]
CHANNELS = {"organic": 0.35, "paid_search": 0.25, "social": 0.17, "email": 0.1, "referral": 0.08, None: 0.05}
COUNTRIES = {"US": 0.42, "GB": 0.16, "DE": 0.13, "FR": 0.09, "IN": 0.08, "BR": 0.06, "NZ": 0.02, None: 0.04}
DEVICES = {"mobile": 0.58, "desktop": 0.35, "tablet": 0.07}
FUNNEL = ["page_view", "product_view", "add_to_cart", "checkout", "purchase"]
PLANS = {"basic": 9.0, "plus": 19.0, "pro": 49.0}


def make_webshop(users: int, seed: int) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(seed)
    products = _products()
    people = _users(rng, users)
    events = _events(rng, people)
    orders, items = _orders(rng, events, products)
    return {
        "users": people,
        "events": events,
        "orders": orders,
        "order_items": items,
        "subscriptions": _subscriptions(rng, people),
        "products": products,
    }


def _pick(rng: np.random.Generator, shares: dict, size: int) -> np.ndarray:
    return rng.choice(np.array(list(shares), dtype=object), size, p=list(shares.values()))


def _moments(seconds: np.ndarray) -> pd.DatetimeIndex:
    return (START + pd.to_timedelta(seconds.astype(np.int64), unit="s")).as_unit("us")


def _places(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows that have `counts` children each: every child's parent, and its place among its siblings."""
    parent = np.repeat(np.arange(len(counts)), counts)
    return parent, np.arange(len(parent)) - (np.cumsum(counts) - counts)[parent]


def _products() -> pd.DataFrame:
    rng = np.random.default_rng(0)  # the catalogue is the same whatever the seed
    category = CATEGORIES * 8
    price = np.ceil(rng.lognormal(3.1, 0.6, 48) * np.where(np.array(category) == "electronics", 4, 1)) - 0.01
    return pd.DataFrame(
        {
            "product_id": np.arange(1, 49),
            "product_name": [f"{name.title()} {i // 6 + 1}" for i, name in enumerate(category)],
            "category": category,
            "list_price": price.round(2),
            "unit_cost": (price * rng.uniform(0.35, 0.75, 48)).round(2),
        }
    )


def _users(rng: np.random.Generator, count: int) -> pd.DataFrame:
    age = pd.Series(np.minimum(18 + rng.gamma(3, 6, count), 85).astype(int), dtype="Int64")
    return pd.DataFrame(
        {
            "user_id": np.arange(1, count + 1),
            "signup_at": _moments(np.sort(rng.random(count) ** 0.85) * (DAYS - 2) * DAY),
            "country": _pick(rng, COUNTRIES, count),
            "channel": _pick(rng, CHANNELS, count),
            "age": age.mask(rng.random(count) < 0.12),
            "variant": _pick(rng, {"control": 0.45, "treatment": 0.45, None: 0.1}, count),
        }
    )


def _events(rng: np.random.Generator, users: pd.DataFrame) -> pd.DataFrame:
    """Visits thin out after signing up, and each goes some way down the funnel."""
    count = len(users)
    visits = rng.poisson(rng.lognormal(1.4, 1.0, count))
    who, nth = _places(visits)
    signup = (users["signup_at"] - START).dt.total_seconds().to_numpy()
    wait = rng.lognormal(3.8, 1.1, count)[who] * rng.gamma(0.7, 1.4, len(who)) * DAY
    begins = signup[who] + np.where(nth == 0, rng.exponential(3600, len(who)), wait)
    onward = np.where(users["variant"] == "treatment", 0.7, 0.66)[who]
    depth = np.minimum(rng.geometric(1 - onward), len(FUNNEL))
    browsing = rng.poisson(0.7, len(who))
    device = np.where(
        rng.random(len(who)) < 0.8, _pick(rng, DEVICES, count)[who], _pick(rng, DEVICES, len(who))
    )
    visit, place = _places(depth + browsing)
    elapsed = np.cumsum(1 + rng.exponential(90, len(visit)))
    seconds = begins[visit] + elapsed - elapsed[place == 0][visit]
    step = np.maximum(place - browsing[visit], 0)
    landing = _pick(rng, {"/": 0.45, "/search": 0.25, "/sale": 0.18, "/blog": 0.12}, len(visit))
    events = pd.DataFrame(
        {
            "user_id": who[visit] + 1,
            "event_time": _moments(seconds),
            "event_name": np.array(FUNNEL)[step],
            "page": np.where(
                step == 0, landing, np.array(["", "/product", "/cart", "/checkout", "/thanks"])[step]
            ),
            "device": device[visit],
            "utm_source": _pick(
                rng,
                {"google": 0.3, "facebook": 0.14, "newsletter": 0.11, "tiktok": 0.05, None: 0.4},
                len(who),
            )[visit],
        }
    )
    events = events[seconds < DAYS * DAY].sort_values("event_time", kind="stable", ignore_index=True)
    events.insert(0, "event_id", np.arange(1, len(events) + 1))
    return events


def _orders(
    rng: np.random.Generator, events: pd.DataFrame, products: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    bought = events[events["event_name"] == "purchase"]
    count = len(bought)
    order, _ = _places(rng.geometric(0.48, count))
    popularity = 1 / np.arange(2, len(products) + 2)
    product = rng.choice(len(products), len(order), p=popularity / popularity.sum())
    items = pd.DataFrame(
        {
            "order_id": order + 1,
            "product_id": product + 1,
            "quantity": rng.geometric(0.72, len(order)),
            "unit_price": products["list_price"].to_numpy()[product],
        }
    ).drop_duplicates(["order_id", "product_id"], ignore_index=True)
    gross = (items["quantity"] * items["unit_price"]).groupby(items["order_id"]).sum().to_numpy()
    coupon = _pick(rng, {"WELCOME10": 0.14, "SALE20": 0.08, None: 0.78}, count)
    status = _pick(rng, {"completed": 0.88, "cancelled": 0.05, "refunded": 0.07}, count)
    ordered = bought["event_time"].reset_index(drop=True)
    delivery = pd.to_timedelta((rng.lognormal(1.2, 0.5, count) * DAY).astype(np.int64), unit="s")
    orders = pd.DataFrame(
        {
            "order_id": np.arange(1, count + 1),
            "user_id": bought["user_id"].to_numpy(),
            "ordered_at": ordered,
            "delivered_at": (ordered + delivery).mask(status == "cancelled").dt.as_unit("us"),
            "status": status,
            "payment_method": _pick(rng, {"card": 0.64, "paypal": 0.24, "wallet": 0.12}, count),
            "coupon": coupon,
            "amount": (gross * np.select([coupon == "WELCOME10", coupon == "SALE20"], [0.9, 0.8], 1)).round(
                2
            ),
        }
    )
    return orders, items


def _subscriptions(rng: np.random.Generator, users: pd.DataFrame) -> pd.DataFrame:
    """One row for each spell on a plan. A spell that is still running has no end."""
    names = list(PLANS)
    rows = []
    members = users[rng.random(len(users)) < 0.4]
    for user, signup in zip(members["user_id"], (members["signup_at"] - START).dt.days, strict=True):
        day, plan = signup + int(rng.exponential(12)), rng.choice(3, p=[0.55, 0.33, 0.12])
        while day < DAYS:
            end = day + 30 * rng.geometric(0.12 + 0.04 * (2 - plan))
            rows.append((user, names[plan], PLANS[names[plan]], day, end))
            after = rng.random()
            if after < 0.3:  # changes plan
                day, plan = end, (plan + rng.integers(1, 3)) % 3
            elif after < 0.45:  # comes back later
                day = end + rng.integers(35, 120)
            else:
                break
    spells = pd.DataFrame(rows, columns=["user_id", "plan", "mrr", "started_at", "ended_at"])
    ends = spells["ended_at"].to_numpy()
    spells["started_at"] = _moments(spells["started_at"].to_numpy() * DAY)
    spells["ended_at"] = _moments(ends * DAY).where(ends < DAYS)
    spells.insert(0, "subscription_id", np.arange(1, len(spells) + 1))
    return spells
